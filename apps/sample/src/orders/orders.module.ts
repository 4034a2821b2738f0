import { Global, Module } from '@nestjs/common';
import { AmqpOutboxModule, typeorm } from 'nestjs-amqp-kit/outbox';
import { Database, DatabaseModule } from './database.js';
import { OrdersController } from './orders.controller.js';
import { OrdersService } from './orders.service.js';

@Global()
@Module({
  imports: [
    DatabaseModule,
    AmqpOutboxModule.forRootAsync({
      imports: [DatabaseModule],
      inject: [Database],
      useFactory: ({ source, schema }: Database) => ({ database: typeorm(source), schema }),
    }),
  ],
  controllers: [OrdersController],
  providers: [OrdersService],
  exports: [OrdersService],
})
export class OrdersModule {}
