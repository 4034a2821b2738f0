import { Module } from '@nestjs/common';
import { AmqpModule } from 'nestjs-amqp-kit';
import { TELEMETRY } from '../telemetry/exchanges.js';
import { FleetSimulator } from './fleet-simulator.js';

@Module({
  // Publishing declares nothing, so a publisher lists its exchanges.
  imports: [AmqpModule.forFeature({ exchanges: [{ name: TELEMETRY, type: 'topic' }] })],
  providers: [FleetSimulator],
  exports: [FleetSimulator],
})
export class FleetModule {}
