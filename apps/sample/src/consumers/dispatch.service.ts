import { Injectable } from '@nestjs/common';
import { AmqpContext, AmqpRpc, AmqpSubscribe } from 'nestjs-amqp-kit';
import { Counted } from '../demo/counted.decorator.js';
import { QUERIES, TELEMETRY } from '../telemetry/exchanges.js';
import { GpsDto } from '../telemetry/readings.dto.js';

@Injectable()
export class DispatchService {
  private readonly positions = new Map<string, GpsDto>();

  /** Each replica has a temporary queue of its own, so each one knows every truck's position. */
  @AmqpSubscribe({ exchange: TELEMETRY, routingKey: 'truck.{id}.gps.#', queue: { temporary: true } })
  @Counted('dispatch')
  track(position: GpsDto, context: AmqpContext) {
    this.positions.set(context.params.id, position);
  }

  /** The replicas share this queue, so one of them answers. */
  @AmqpRpc({ exchange: QUERIES, routingKey: 'truck.{id}.position', queue: 'fleet.positions' })
  whereIs(context: AmqpContext): GpsDto | null {
    return this.positions.get(context.params.id) ?? null;
  }
}
