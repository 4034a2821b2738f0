import { Module } from '@nestjs/common';
import { TerminusModule } from '@nestjs/terminus';
import { HistoryModule } from '../history/history.module.js';
import { HealthController } from './health.controller.js';
import { HistoryController } from './history.controller.js';
import { TrucksController } from './trucks.controller.js';

@Module({
  imports: [TerminusModule, HistoryModule],
  controllers: [HealthController, HistoryController, TrucksController],
})
export class ApiModule {}
