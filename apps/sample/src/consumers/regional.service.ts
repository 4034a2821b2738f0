import { Injectable } from '@nestjs/common';
import { AmqpContext, AmqpSubscribe } from 'nestjs-amqp-kit';
import { Counted } from '../demo/counted.decorator.js';
import { TELEMETRY } from '../telemetry/exchanges.js';
import { ReadingDto } from '../telemetry/readings.dto.js';

@Injectable()
export class RegionalService {
  readonly lastHeardFrom = new Map<string, number>();

  @AmqpSubscribe({ exchange: TELEMETRY, routingKey: 'truck.{id}.*.eu-west', queue: 'fleet.regional.eu-west' })
  @Counted('regional')
  note({ at }: ReadingDto, context: AmqpContext) {
    this.lastHeardFrom.set(context.params.id, at);
  }
}
