import { Module, ValidationPipe } from '@nestjs/common';
import { APP_PIPE } from '@nestjs/core';
import { AmqpModule } from 'nestjs-amqp-kit';
import { ConsumersModule } from './consumers/consumers.module.js';
import { DemoModule } from './demo/demo.module.js';
import { ApiModule } from './api/api.module.js';

@Module({
  imports: [
    AmqpModule.forRoot({ url: process.env.AMQP_URL ?? 'amqp://localhost' }),
    ConsumersModule,
    ApiModule,
    DemoModule,
  ],
  // A global pipe validates messages as it does HTTP requests.
  providers: [{ provide: APP_PIPE, useValue: new ValidationPipe({ whitelist: true }) }],
})
export class AppModule {}
