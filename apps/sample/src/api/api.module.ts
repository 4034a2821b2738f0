import { Module } from '@nestjs/common';
import { TerminusModule } from '@nestjs/terminus';
import { HealthController } from './health.controller.js';
import { TrucksController } from './trucks.controller.js';

@Module({ imports: [TerminusModule], controllers: [HealthController, TrucksController] })
export class ApiModule {}
