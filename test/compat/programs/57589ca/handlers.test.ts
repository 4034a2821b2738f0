import assert from 'node:assert/strict';
import { Catch, Injectable, type ExecutionContext } from '@nestjs/common';
import { APP_FILTER, APP_GUARD, APP_INTERCEPTOR, APP_PIPE } from '@nestjs/core';
import {
  AmqpContext,
  AmqpSubscribe,
  type AmqpSubscription,
  type BatchOptions,
  type SubscribeOptions,
  type SubscriptionState,
  type SubscriptionStats,
} from 'nestjs-amqp-kit';
import { equal, filled, has, until } from '../support/expect.js';
import { RETRY_MS, scenario } from '../support/scene.js';
import { relay } from '../support/servers.js';

const NO_SIDE_QUEUES: SubscribeOptions = { retry: false, deadLetter: false };

scenario('a handler gets its context, and settles by hand', async (scene) => {
  const [exchange, queue] = [scene.name(), scene.name()];
  const contexts: AmqpContext[] = [];
  @Injectable()
  class Billing {
    @AmqpSubscribe({
      exchange,
      routingKey: 'order.{region}',
      queue: { name: queue, type: 'classic' },
      ack: 'manual',
      prefetch: 4,
      concurrency: 2,
      priority: 1,
      exclusive: true,
      orderBy: (context) => context.params.region,
      retry: { delaysMs: [RETRY_MS], inPlace: false },
      deadLetter: true,
    })
    charge(order: string, context: AmqpContext) {
      contexts.push(context);
      if (order === 'good') context.ack();
      else if (context.attempt === 1) context.retry(new Error('later'));
      else context.deadLetter(new Error('never'));
    }
  }
  const { publisher, deadLetters } = await scene.boot({ sideQueues: { type: 'quorum' } }, [Billing]);
  await publisher.publish(exchange, 'order.eu', 'good', { messageId: 'one', headers: { shop: 7 } });
  const [context] = await filled(1, contexts);
  assert.ok(context instanceof AmqpContext);
  has(context, {
    exchange,
    queue,
    routingKey: 'order.eu',
    params: { region: 'eu' },
    body: Buffer.from('"good"'),
    headers: { shop: 7 },
    properties: { messageId: 'one' },
    attempt: 1,
    redelivered: false,
    offset: undefined,
    signal: { aborted: false },
  });
  await publisher.publish(exchange, 'order.us', 'bad');
  has(await filled(1, () => deadLetters.list(queue)), [{ payload: 'bad', attempts: 2, error: 'never' }]);
});

scenario('global enhancers run on handlers', async (scene) => {
  const queue = scene.name();
  const calls: string[] = [];
  const noting = <T>(call: string, result: T) => (calls.push(call), result);
  @Injectable()
  class Failing {
    @AmqpSubscribe({ queue, ...NO_SIDE_QUEUES })
    take(_payload: unknown) {
      throw noting('handler', new Error('failed'));
    }
  }
  @Catch()
  class Filter {
    catch() {
      calls.push('filter');
    }
  }
  const intercept = (_: ExecutionContext, next: { handle(): unknown }) => noting('interceptor', next).handle();
  const { publisher } = await scene.boot({ globalEnhancers: ['guards', 'interceptors', 'pipes', 'filters'] }, [
    Failing,
    { provide: APP_GUARD, useValue: { canActivate: () => noting('guard', true) } },
    { provide: APP_INTERCEPTOR, useValue: { intercept } },
    { provide: APP_PIPE, useValue: { transform: (value: unknown) => noting('pipe', value) } },
    { provide: APP_FILTER, useClass: Filter },
  ]);
  await publisher.sendToQueue(queue, 1);
  equal(await filled(5, calls), ['guard', 'interceptor', 'pipe', 'handler', 'filter']);
});

scenario('a subscription goes through its states', async (scene) => {
  const queue = scene.name();
  const way = await relay(scene);
  const { connection, publisher } = await scene.boot({ url: way.url });
  const got: number[] = [];
  const options: SubscribeOptions = { ...NO_SIDE_QUEUES, name: 'numbers', queue, ack: 'auto', enabled: false };
  const subscription: AmqpSubscription = await connection.subscribe<number>(options, (payload) => got.push(payload));
  const reaches = (state: SubscriptionState) => until(() => subscription.state === state, state);
  has(connection.subscription('numbers'), { name: 'numbers', queue, state: 'disabled' });

  const resumed = subscription.resume();
  equal(subscription.state, 'starting');
  await resumed;
  await subscription.pause();
  await publisher.sendToQueue(queue, 1);
  const stats: SubscriptionStats = connection.stats().subscriptions.numbers;
  has(stats, { state: 'paused', handled: 0, error: undefined });
  await subscription.resume();
  equal(await filled(1, got), [1]);

  way.accepts = false;
  way.cut();
  await reaches('recovering');
  way.accepts = true;
  await reaches('consuming');
  await subscription.cancel();
  equal(subscription.state, 'stopped');
});

scenario('a batch arrives whole on a temporary queue', async (scene) => {
  const exchange = scene.name();
  const { connection, publisher } = await scene.boot();
  const batch: BatchOptions = { size: 2, waitMs: 60_000, type: Number };
  const batches: number[][] = [];
  await connection.subscribe<number>({ exchange, queue: { temporary: true }, batch }, (all) => batches.push(all));
  for (const number of [1, 2]) await publisher.publish(exchange, 'key', number);
  equal(await filled(1, batches), [[1, 2]]);
});

scenario(`a failure can be left to the broker's dead-letter exchange`, async (scene) => {
  const [queue, rejects] = [scene.name(), scene.name()];
  const { connection, publisher } = await scene.boot({ topology: { queues: [rejects] } });
  await connection.subscribe(
    {
      queue: { name: queue, deadLetterExchange: '', deadLetterRoutingKey: rejects },
      retry: false,
      deadLetter: 'broker',
    },
    () => Promise.reject(new Error('failed')),
  );
  await publisher.sendToQueue(queue, 7);
  const channel = await scene.channel();
  equal(String((await until(() => channel.get(rejects), 'the rejected message')).body), '7');
});
