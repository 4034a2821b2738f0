import { Module } from '@nestjs/common';
import { TerminusModule } from '@nestjs/terminus';
import { AmqpConsoleModule } from 'nestjs-amqp-kit/console';
import { HistoryModule } from '../history/history.module.js';
import { HealthController } from './health.controller.js';
import { HistoryController } from './history.controller.js';
import { LocalOnlyGuard } from './local-only.guard.js';
import { TrucksController } from './trucks.controller.js';

@Module({
  imports: [TerminusModule, HistoryModule, AmqpConsoleModule.forRoot({ guards: [LocalOnlyGuard] })],
  controllers: [HealthController, HistoryController, TrucksController],
})
export class ApiModule {}
