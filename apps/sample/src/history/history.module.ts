import { Module } from '@nestjs/common';
import { AmqpModule } from 'nestjs-amqp-kit';
import { TELEMETRY } from '../telemetry/exchanges.js';
import { HISTORY, HistoryReport } from './history-report.js';

/** A stream keeps every reading for a day, whether or not anything reads it. */
@Module({
  imports: [
    AmqpModule.forFeature({
      queues: [{ name: HISTORY, type: 'stream', maxAge: '1D', maxSegmentBytes: 10_000_000 }],
      bindings: [{ exchange: TELEMETRY, routingKey: 'truck.#', queue: HISTORY }],
    }),
  ],
  providers: [HistoryReport],
  exports: [HistoryReport],
})
export class HistoryModule {}
