import assert from 'node:assert/strict';
import { Injectable } from '@nestjs/common';
import {
  AmqpRpc,
  AmqpSubscribe,
  defineMessage,
  type ContextOf,
  type ContractPublishRequest,
  type MessageContract,
  type PayloadInputOf,
  type PayloadOf,
  type ReplyInputOf,
  type ReplyOf,
  type RpcContract,
} from 'nestjs-amqp-kit';
import { lastValueFrom, toArray } from 'rxjs';
import { z } from 'zod';
import { equal, failsWith, filled, has } from '../support/expect.js';
import { scenario } from '../support/scene.js';

const length = z.string().transform((text) => text.length);
const temporary = { queue: { temporary: true } };
const batch = { size: 3, waitMs: 60_000 };

scenario('a contract types and checks both ends', async (scene) => {
  const Word = defineMessage({ exchange: scene.name(), routingKey: 'word.{language}', schema: length });
  type Word = typeof Word;
  const got: Record<string, unknown[]> = { method: [], batchMethod: [], callback: [], batchCallback: [] };
  @Injectable()
  class Words {
    @AmqpSubscribe(Word, temporary)
    one(size: PayloadOf<Word>, context: ContextOf<Word>) {
      got.method.push(context.params.language + size);
    }

    @AmqpSubscribe(Word, { ...temporary, batch })
    many(sizes: PayloadOf<Word>[]) {
      got.batchMethod.push(...sizes);
    }
  }
  const { connection, publisher } = await scene.boot({}, [Words]);
  await connection.subscribe(Word, temporary, (size) => got.callback.push(size));
  await connection.subscribe(Word, { ...temporary, batch }, (sizes) => got.batchCallback.push(...sizes));

  const word: PayloadInputOf<Word> = 'a';
  await publisher.publish(Word, word, { params: { language: 'en' } });
  const request: ContractPublishRequest<Word> = {
    contract: Word,
    payload: 'ab',
    options: { params: { language: 'de' } },
  };
  await publisher.publishAll([request], { window: 1 });
  const loose: MessageContract = Word;
  const untyped: ContractPublishRequest<MessageContract> = {
    contract: loose,
    payload: 'abc',
    options: { params: { language: 'fr' } },
  };
  await publisher.publishAll([untyped]);

  for (const list of Object.values(got)) (await filled(3, list)).sort();
  equal(got, { method: ['de2', 'en1', 'fr3'], batchMethod: [1, 2, 3], callback: [1, 2, 3], batchCallback: [1, 2, 3] });
  has(loose, { exchange: Word.exchange, routingKey: 'word.{language}', reply: undefined });
  assert.equal(loose.schema, length);
});

scenario('any Standard Schema will do', async (scene) => {
  const schema: MessageContract['schema'] = {
    '~standard': {
      version: 1,
      vendor: 'compat',
      types: { input: 0, output: 0 },
      validate: (value) =>
        value === 0 ? { value, issues: undefined } : { issues: [{ message: 'not zero', path: [{ key: 'count' }] }] },
    },
  };
  const Zero = defineMessage({ exchange: scene.name(), routingKey: 'zero', schema });
  const { publisher } = await scene.boot({ topology: { exchanges: [Zero.exchange] } });
  await publisher.publish(Zero, 0, { mandatory: false, params: {} });
  assert.match((await failsWith('INVALID_MESSAGE', publisher.publish(Zero, 1))).message, /count.*not zero/);
});

scenario('a contract types and checks replies', async (scene) => {
  const Echo = defineMessage({ exchange: scene.name(), routingKey: 'echo', schema: z.string(), reply: length });
  Echo satisfies RpcContract;
  @Injectable()
  class Server {
    @AmqpRpc(Echo, temporary)
    echo(text: string): ReplyInputOf<typeof Echo> {
      return text + text;
    }
  }
  const { rpc } = await scene.boot({}, [Server]);
  const reply: ReplyOf<typeof Echo> = await rpc.request(Echo, 'ab');
  equal(reply, 4);
  equal(await lastValueFrom(rpc.requestStream(Echo, 'abc').pipe(toArray())), [6]);
});
