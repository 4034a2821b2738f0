import { Injectable } from '@nestjs/common';
import { AmqpSubscribe } from 'nestjs-amqp-kit';
import { Counted } from '../demo/counted.decorator.js';
import { TELEMETRY } from '../telemetry/exchanges.js';
import { EngineDto } from '../telemetry/readings.dto.js';

@Injectable()
export class EngineAnalyticsService {
  peakRpm = 0;

  @AmqpSubscribe({ exchange: TELEMETRY, routingKey: 'truck.*.engine.#', queue: 'fleet.engine-analytics' })
  @Counted('engine analytics')
  analyse({ rpm }: EngineDto) {
    this.peakRpm = Math.max(this.peakRpm, rpm);
  }
}
