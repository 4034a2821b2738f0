import { Module } from '@nestjs/common';
import { FleetModule } from '../fleet/fleet.module.js';
import { FuelCardsModule } from '../fuel-cards/fuel-cards.module.js';
import { HistoryModule } from '../history/history.module.js';
import { BadOrders } from './bad-orders.js';
import { Demo } from './demo.js';
import { DoomedOrder } from './doomed-order.js';
import { Outage } from './outage.js';
import { Tally } from './tally.js';

@Module({
  imports: [FleetModule, FuelCardsModule, HistoryModule],
  providers: [BadOrders, Demo, DoomedOrder, Outage, Tally],
  exports: [Tally],
})
export class DemoModule {}
