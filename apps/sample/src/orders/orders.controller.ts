import { Body, Controller, Param, ParseIntPipe, Post } from '@nestjs/common';
import { IsNotEmpty, IsString } from 'class-validator';
import { OrdersService } from './orders.service.js';

class OrderDto {
  @IsString()
  @IsNotEmpty()
  part!: string;
}

@Controller()
export class OrdersController {
  constructor(private readonly orders: OrdersService) {}

  @Post('trucks/:id/orders')
  place(@Param('id', ParseIntPipe) truck: number, @Body() { part }: OrderDto) {
    return this.orders.place(String(truck), part);
  }
}
