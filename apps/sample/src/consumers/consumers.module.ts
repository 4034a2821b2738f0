import { Module } from '@nestjs/common';
import { DemoModule } from '../demo/demo.module.js';
import { FuelCardsModule } from '../fuel-cards/fuel-cards.module.js';
import { ArchiveService } from './archive.service.js';
import { ColdChainService } from './cold-chain.service.js';
import { DispatchService } from './dispatch.service.js';
import { EngineAnalyticsService } from './engine-analytics.service.js';
import { FuelBillingService } from './fuel-billing.service.js';
import { RegionalService } from './regional.service.js';

/** `@Counted` is how the demo keeps score. A consumer of your own needs only `@AmqpSubscribe`. */
@Module({
  imports: [DemoModule, FuelCardsModule],
  providers: [
    DispatchService,
    ArchiveService,
    ColdChainService,
    EngineAnalyticsService,
    RegionalService,
    FuelBillingService,
  ],
})
export class ConsumersModule {}
