export class OrderDto {
  id!: string;
}

export class PaymentDto {
  id!: string;
}
