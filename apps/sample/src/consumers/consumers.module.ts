import { Module } from '@nestjs/common';
import { DemoModule } from '../demo/demo.module.js';
import { ArchiveService } from './archive.service.js';
import { ColdChainService } from './cold-chain.service.js';
import { DispatchService } from './dispatch.service.js';
import { EngineAnalyticsService } from './engine-analytics.service.js';
import { RegionalService } from './regional.service.js';

/** `@Counted` is how the demo keeps score. A consumer of your own needs only `@AmqpSubscribe`. */
@Module({
  imports: [DemoModule],
  providers: [DispatchService, ArchiveService, ColdChainService, EngineAnalyticsService, RegionalService],
})
export class ConsumersModule {}
