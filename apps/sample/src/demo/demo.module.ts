import { Module } from '@nestjs/common';
import { FleetModule } from '../fleet/fleet.module.js';
import { HistoryModule } from '../history/history.module.js';
import { Demo } from './demo.js';
import { DoomedOrder } from './doomed-order.js';
import { Tally } from './tally.js';

@Module({ imports: [FleetModule, HistoryModule], providers: [Demo, DoomedOrder, Tally], exports: [Tally] })
export class DemoModule {}
