/** What the topology commands load. `SHOP` names its exchange and its queue. */
import 'reflect-metadata';
import { Injectable, Module } from '@nestjs/common';
import { AmqpModule, AmqpSubscribe } from 'nestjs-amqp-kit';

const name = process.env.SHOP!;
const url = process.env.AMQP_URL!;

@Injectable()
class Billing {
  @AmqpSubscribe({ exchange: name, routingKey: 'order.*', queue: name, retry: false })
  charge() {}
}

@Module({
  imports: [AmqpModule.forRoot({ url }), AmqpModule.forRoot({ name: 'audit', url })],
  providers: [Billing],
})
export class ShopModule {}

@Module({})
export class AppModule {}
