import { Injectable } from '@nestjs/common';
import { AmqpRpc } from 'nestjs-amqp-kit';
import { amqp10 } from 'nestjs-amqp-kit/amqp10';
import { BaseConnection } from '../../libs/amqp10/driver/base-connection.js';
import { startApp } from '../support/app.js';
import { describeAmqp10, uniqueName } from '../support/broker.js';

describeAmqp10('RabbitMQ 4.2 with the feature flag rabbitmq_4.2.0 off', () => {
  afterEach(() => jest.restoreAllMocks());

  it('refuses direct reply-to over AMQP 1.0, so replies come through a temporary queue', async () => {
    // A flag can't be turned off again. Without it, the broker treats the capability as any that it doesn't know.
    const prototype = BaseConnection.prototype as any;
    const listen = prototype.listenForReplies;
    const asked = jest.spyOn(prototype, 'listenForReplies').mockImplementation(function (sender, _capability, onReply) {
      return listen.call(this, sender, 'rabbitmq:unknown', onReply);
    });
    const queue = uniqueName('quotes');
    @Injectable()
    class Quotes {
      @AmqpRpc({ queue })
      quote(_: unknown, { properties }) {
        return properties.replyTo;
      }
    }
    const { rpc } = await startApp({ driver: amqp10() }, { providers: [Quotes] });

    expect(await rpc.request('', queue, 1)).toMatch(/^amqp-kit\.gen-/);
    expect(asked).toHaveBeenCalledTimes(1);
  });
});
