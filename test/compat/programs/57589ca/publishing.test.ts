import assert from 'node:assert/strict';
import {
  PublishAllError,
  typed,
  type AmqpContext,
  type AwaitableObservable,
  type Codec,
  type Confirmation,
  type Decimal,
  type FieldTable,
  type FieldValue,
  type MessageInfo,
  type MessageProperties,
  type PublishAllOptions,
  type PublishAllResult,
  type PublishConfirm,
  type PublishFailure,
  type PublishOptions,
  type PublishOutcome,
  type PublishRequest,
  type Transformer,
  type TypedValue,
} from 'nestjs-amqp-kit';
import { firstValueFrom, map } from 'rxjs';
import { equal, failsWith, filled, has } from '../support/expect.js';
import { scenario } from '../support/scene.js';

scenario('a publish takes options, and its confirmation is awaited or piped', async (scene) => {
  const exchange = scene.name();
  const { connection, publisher } = await scene.boot();
  const got: [unknown, MessageProperties][] = [];
  await connection.subscribe({ exchange, queue: { temporary: true } }, (payload, { properties }: AmqpContext) =>
    got.push([payload, properties]),
  );
  const price: Decimal = { scale: 1, value: 15 };
  const long: TypedValue = typed('int64', 12);
  const list: FieldValue = [long, typed('decimal', price)];
  const headers: FieldTable = { list };
  const options: PublishOptions = {
    messageId: 'one',
    headers,
    contentEncoding: 'gzip',
    expiration: 60_000,
    persistent: false,
    timeoutMs: 20_000,
  };
  const confirmation: Confirmation = publisher.publish(exchange, 'key', { id: 7 }, options);
  const confirm: PublishConfirm = await firstValueFrom(confirmation);
  has(confirm, { exchange, routingKey: 'key', messageId: 'one' });
  const [[payload, properties]] = await filled(1, got);
  equal(payload, { id: 7 });
  has(properties, { expiration: '60000', deliveryMode: 1, headers: { list: [12, { value: price }] } });

  const zero: AwaitableObservable<number> = confirmation.pipe(map(() => 0));
  const next = map((count: number) => count + 1);
  const counts = await Promise.all([
    zero.pipe(),
    zero.pipe(next),
    zero.pipe(next, next),
    zero.pipe(next, next, next),
    zero.pipe(next, next, next, next),
    zero.pipe(next, next, next, next, next),
    zero.pipe(next, next, next, next, next, next),
  ]);
  equal(counts, [0, 1, 2, 3, 4, 5, 6]);
});

scenario('publishAll tells each outcome', async (scene) => {
  const queue = scene.name();
  const { publisher } = await scene.boot({ topology: { queues: [queue] } });
  const good: PublishRequest = { exchange: '', routingKey: queue, payload: 1, options: { messageId: 'good' } };
  const bad: PublishRequest = { ...good, routingKey: scene.name() };
  const options: PublishAllOptions = { window: 1 };
  const result: PublishAllResult = await publisher.publishAll([good, good], options);
  has(result, { confirmed: 2 });

  const outcomes: PublishOutcome[] = [];
  const run = publisher.publishAll([good, bad], options);
  run.subscribe({ next: (outcome) => outcomes.push(outcome), error: () => undefined });
  const error = await failsWith('UNROUTABLE', run);
  assert.ok(error instanceof PublishAllError);
  has(error, { confirmed: 1, failed: 1 });
  const failure: PublishFailure = error.failures[0];
  has(failure, { index: 1, message: bad, error: { code: 'UNROUTABLE' } });
  has(outcomes, [{ index: 0, messageId: 'good', error: undefined }, { index: 1 }]);
  has(new PublishAllError('NACKED', 'failed', error, 2, 1, [failure]), { code: 'NACKED', confirmed: 2, cause: error });
});

scenario('codecs and transformers shape bodies', async (scene) => {
  const [exchange, queue] = [scene.name(), scene.name()];
  const csv: Codec = { encode: (row) => (row as string[]).join(), decode: (body) => String(body).split(',') };
  const infos: MessageInfo[] = [];
  const transformers: Transformer[] = [
    { exchange, outbound: (row, message) => (infos.push(message), [...(row as string[]), 'out']) },
    { queue, inbound: (row) => [...(row as string[]), 'in'] },
  ];
  const { connection, publisher } = await scene.boot({ codecs: { 'text/csv': csv }, transformers });
  const got: unknown[] = [];
  await connection.subscribe({ exchange, queue, retry: false, deadLetter: false }, (row, { body }) =>
    got.push(row, String(body)),
  );
  await publisher.publish(exchange, 'key', ['a'], { contentType: 'text/csv', headers: { shop: 7 } });
  equal(await filled(2, got), [['a', 'out', 'in'], 'a,out']);
  has(infos, [{ exchange, routingKey: 'key', headers: { shop: 7 }, properties: { contentType: 'text/csv' } }]);
});
