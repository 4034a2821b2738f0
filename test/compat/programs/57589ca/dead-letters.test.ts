import assert from 'node:assert/strict';
import { Injectable, UseGuards } from '@nestjs/common';
import {
  AmqpSubscribe,
  defineMessage,
  NonRetryableError,
  type DeadLetter,
  type DeadLetterCriteria,
  type DeadLetterFilter,
  type DeadLetterSelection,
  type ParkReason,
  type RetryOptions,
} from 'nestjs-amqp-kit';
import { z } from 'zod';
import { equal, filled, has, until } from '../support/expect.js';
import { RETRY_MS, scenario } from '../support/scene.js';

scenario('parked messages are listed, replayed and purged', async (scene) => {
  const [exchange, queue] = [scene.name(), scene.name()];
  const { connection, publisher, deadLetters } = await scene.boot({ sideQueues: { type: 'classic' } });
  const handled: string[] = [];
  let isBroken = true;
  const retry: RetryOptions = { delaysMs: [RETRY_MS], when: (error) => !(error instanceof RangeError) };
  await connection.subscribe<string>({ name: 'billing', exchange, queue, retry, concurrency: 1 }, (order) => {
    if (isBroken) throw order === 'a' ? new NonRetryableError('declined') : new RangeError('too much');
    handled.push(order);
  });
  for (const id of ['a', 'b', 'c']) await publisher.publish(exchange, `order.${id}`, id, { messageId: id });

  const letter: DeadLetter = (await filled(3, () => deadLetters.list(queue)))[0];
  has(letter, {
    exchange,
    routingKey: 'order.a',
    payload: 'a',
    body: Buffer.from('"a"'),
    properties: { messageId: 'a' },
    headers: {},
    attempts: 1,
    reason: 'failed',
    error: 'declined',
    handler: 'billing',
  });
  assert.match(letter.stack!, /declined/);
  assert.ok(letter.failedAt instanceof Date);

  const chosen = async (filter: DeadLetterFilter) =>
    (await deadLetters.list(queue, { filter })).map(({ payload }) => payload).join('');
  const all: DeadLetterCriteria = { handler: 'billing', reason: 'failed', newerThanMs: 600_000 };
  equal(await chosen(all), 'abc');
  equal(await chosen({ error: /much/ }), 'bc');
  equal(await chosen({ routingKey: '*.c' }), 'c');
  equal(await chosen({ messageId: 'b' }), 'b');
  equal(await chosen({ olderThanMs: 600_000 }), '');
  equal(await chosen(({ payload }) => payload === 'a'), 'a');

  isBroken = false;
  const oldest: DeadLetterSelection = { limit: 1 };
  equal(await deadLetters.replay(queue, oldest), 1);
  equal(await filled(1, handled), ['a']);
  equal(await deadLetters.purge(queue, oldest), 1);
  equal(await chosen({}), 'c');
});

scenario('each cause of parking has its reason', async (scene) => {
  const [exchange, queue] = [scene.name(), scene.name()];
  const Amount = defineMessage({ exchange, routingKey: 'amount', schema: z.number() });
  const options = { queue: { name: queue, type: 'quorum' }, retry: false } as const;
  @Injectable()
  class Billing {
    // On a queue with no order, later releases give the message a last run, and this handler would survive it.
    @AmqpSubscribe(Amount, { ...options, maxRedeliveries: 1, orderBy: () => 'one key' })
    charge(_amount: number) {}

    @UseGuards({ canActivate: () => false })
    @AmqpSubscribe({ ...options, exchange, routingKey: 'secret' })
    reveal() {}
  }
  const channel = await scene.channel();
  await channel.queueDeclare(queue, { arguments: { 'x-queue-type': 'quorum' } });
  await channel.exchangeDeclare(exchange, 'topic');
  await channel.queueBind(queue, exchange, '#');
  const send = (key: string, body: string, messageId: ParkReason) =>
    channel.publishConfirmed(exchange, key, body, { messageId, contentType: 'application/json' });

  await send('amount', '1', 'redelivered');
  for (let deaths = 0; deaths < 2; deaths++) {
    const dying = await scene.channel();
    await until(() => dying.get(queue), 'the message');
    await dying.close();
  }
  await send('amount', '"one"', 'invalid');
  await send('amount', '{', 'undecodable');
  await send('secret', '1', 'refused');
  await send('unknown', '1', 'unmatched');

  const { deadLetters } = await scene.boot({ sideQueues: { type: 'classic' } }, [Billing]);
  for (const { reason, properties } of await filled(5, () => deadLetters.list(queue))) {
    assert.equal(reason, properties.messageId);
  }
});
