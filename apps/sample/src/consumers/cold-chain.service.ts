import { Injectable } from '@nestjs/common';
import { AmqpContext, AmqpSubscribe } from 'nestjs-amqp-kit';
import { Counted } from '../demo/counted.decorator.js';
import { TELEMETRY } from '../telemetry/exchanges.js';
import { TemperatureDto } from '../telemetry/readings.dto.js';

const WARMEST_CELSIUS = -15;

@Injectable()
export class ColdChainService {
  readonly thawingTrucks = new Set<string>();

  @AmqpSubscribe({ exchange: TELEMETRY, routingKey: 'truck.{id}.temperature.#', queue: 'fleet.cold-chain' })
  @Counted('cold chain')
  check({ celsius }: TemperatureDto, context: AmqpContext) {
    if (celsius > WARMEST_CELSIUS) this.thawingTrucks.add(context.params.id);
    else this.thawingTrucks.delete(context.params.id);
  }
}
