import { Injectable } from '@nestjs/common';
import { AmqpContext, AmqpSubscribe } from 'nestjs-amqp-kit';
import { Counted } from '../demo/counted.decorator.js';
import { FuelCardApi } from '../fuel-cards/fuel-card-api.js';
import { TELEMETRY } from '../telemetry/exchanges.js';
import { FuelDto } from '../telemetry/readings.dto.js';

export const FUEL_BILLING = 'fleet.fuel-billing';

@Injectable()
export class FuelBillingService {
  constructor(private readonly api: FuelCardApi) {}

  /** After three failures in a row the readings wait in the queue, and one is tried each second until it succeeds. */
  @AmqpSubscribe({
    exchange: TELEMETRY,
    routingKey: 'truck.{id}.fuel.#',
    queue: FUEL_BILLING,
    timeoutMs: 5_000,
    breaker: { failures: 3, openMs: 1_000 },
  })
  @Counted('fuel billing')
  async bill({ litres }: FuelDto, context: AmqpContext) {
    await this.api.report(context.params.id, litres);
  }
}
