import { Module, ValidationPipe } from '@nestjs/common';
import { APP_PIPE } from '@nestjs/core';
import { AmqpModule } from 'nestjs-amqp-kit';
import { openTelemetry } from 'nestjs-amqp-kit/otel';
import { ConsumersModule } from './consumers/consumers.module.js';
import { DemoModule } from './demo/demo.module.js';
import { ApiModule } from './api/api.module.js';
import { Metrics } from './metrics/metrics.js';
import { MetricsModule } from './metrics/metrics.module.js';
import { OrdersModule } from './orders/orders.module.js';
import { WorkshopModule } from './workshop/workshop.module.js';

@Module({
  imports: [
    AmqpModule.forRootAsync({
      imports: [MetricsModule],
      inject: [Metrics],
      useFactory: ({ meterProvider }: Metrics) => ({
        url: process.env.AMQP_URL ?? 'amqp://localhost',
        // With 'check' the app declares nothing, and boots only if the topology is there. The module checks the value.
        topology: { mode: process.env.AMQP_TOPOLOGY_MODE as 'declare' | 'check' | 'skip' | undefined },
        instrumentation: openTelemetry({ meterProvider }),
      }),
    }),
    ConsumersModule,
    OrdersModule,
    WorkshopModule,
    ApiModule,
    DemoModule,
  ],
  // A global pipe validates messages as it does HTTP requests.
  providers: [{ provide: APP_PIPE, useValue: new ValidationPipe({ whitelist: true }) }],
})
export class AppModule {}
