import { Injectable } from '@nestjs/common';
import { AmqpContext, AmqpSubscribe } from 'nestjs-amqp-kit';
import { Counted } from '../demo/counted.decorator.js';
import { TELEMETRY } from '../telemetry/exchanges.js';

@Injectable()
export class ArchiveService {
  storedBytes = 0;

  /** A message is acked once this has returned. If it throws, the message is retried and in the end parked. */
  @AmqpSubscribe({ exchange: TELEMETRY, routingKey: 'truck.#', queue: { name: 'fleet.archive', type: 'quorum' } })
  @Counted('archive')
  store(context: AmqpContext) {
    this.storedBytes += context.body.length;
  }
}
