/** Contracts in a user's strict code, with zod and with valibot. Never run. */
import { Ctx, Payload } from '@nestjs/microservices';
import {
  AmqpContext,
  AmqpRpc,
  AmqpSubscribe,
  defineMessage,
  type AmqpConnection,
  type AmqpPublisher,
  type AmqpRpcClient,
  type ContextOf,
  type ContractPublishRequest,
  type PayloadInputOf,
  type PayloadOf,
  type PublishConfirm,
  type ReplyInputOf,
  type ReplyOf,
} from 'nestjs-amqp-kit';
import { of, type Observable } from 'rxjs';
import * as v from 'valibot';
import { z } from 'zod';
import { typeOf } from './same.js';

declare const publisher: AmqpPublisher;
declare const rpc: AmqpRpcClient;
declare const connection: AmqpConnection;
declare const Tenant: () => ParameterDecorator;

const ZodGps = defineMessage({
  exchange: 'fleet',
  routingKey: 'truck.{id}.gps.{region}',
  schema: z.object({ fix: z.enum(['2d', '3d']), at: z.string().transform((text) => new Date(text)) }),
});
const ZodQuote = defineMessage({
  exchange: { name: 'prices', type: 'direct' },
  routingKey: 'quote',
  schema: z.object({ km: z.number() }),
  reply: z.object({ cents: z.string().transform(Number) }),
});
const ValibotGps = defineMessage({
  exchange: 'fleet',
  routingKey: 'truck.{id}.gps.{region}',
  schema: v.object({
    fix: v.picklist(['2d', '3d']),
    at: v.pipe(
      v.string(),
      v.transform((text) => new Date(text)),
    ),
  }),
});
const ValibotQuote = defineMessage({
  exchange: 'prices',
  routingKey: 'quote',
  schema: v.objectAsync({ km: v.number() }),
  reply: v.object({ cents: v.pipe(v.string(), v.transform(Number)) }),
});

// @ts-expect-error: not a schema
defineMessage({ exchange: 'a', routingKey: 'b', schema: { lat: Number } });

const gps = { fix: '3d', at: '2030-01-01' } as const;
const params = { id: '7', region: 'eu' };

export async function zodCalls() {
  typeOf({} as PayloadOf<typeof ZodGps>).is<{ fix: '2d' | '3d'; at: Date }>();
  typeOf({} as PayloadInputOf<typeof ZodGps>).is<{ fix: '2d' | '3d'; at: string }>();
  typeOf({} as ReplyInputOf<typeof ZodQuote>).is<{ cents: string }>();
  typeOf({} as ReplyOf<typeof ZodQuote>).is<{ cents: number }>();

  typeOf(await publisher.publish(ZodGps, gps, { params, mandatory: false })).is<PublishConfirm>();
  publisher.publish(ZodQuote, { km: 1 });
  // @ts-expect-error: a wrong payload
  publisher.publish(ZodGps, { fix: '4d', at: '' }, { params });
  // @ts-expect-error: the output in place of the input
  publisher.publish(ZodGps, { fix: '3d', at: new Date() }, { params });
  // @ts-expect-error: no params
  publisher.publish(ZodGps, gps);
  // @ts-expect-error: a missing param
  publisher.publish(ZodGps, gps, { params: { id: '7' } });
  // @ts-expect-error: an unknown param
  publisher.publish(ZodGps, gps, { params: { id: '7', region: 'eu', lane: '1' } });
  // @ts-expect-error: a param for a key with none
  publisher.publish(ZodQuote, { km: 1 }, { params: { id: '7' } });
  // @ts-expect-error: a param that isn't text
  publisher.publish(ZodGps, gps, { params: { id: 7, region: 'eu' } });

  publisher.publishAll([
    { contract: ZodGps, payload: { fix: '3d', at: '' }, options: { params } },
    { contract: ZodQuote, payload: { km: 1 } },
    { exchange: 'a', routingKey: 'b', payload: 1 },
  ]);
  publisher.publishAll([1, 2].map((km) => ({ contract: ZodQuote, payload: { km } })));
  async function* positions(): AsyncIterable<ContractPublishRequest<typeof ZodGps>> {
    yield { contract: ZodGps, payload: { fix: '2d', at: '' }, options: { params } };
  }
  publisher.publishAll(positions());
  // @ts-expect-error: a wrong payload
  publisher.publishAll([{ contract: ZodQuote, payload: { km: '1' } }]);
  // @ts-expect-error: no params
  publisher.publishAll([{ contract: ZodGps, payload: gps }]);
  const swapped = [
    { contract: ZodGps, payload: gps, options: { params } },
    { contract: ZodQuote, payload: gps },
  ];
  // @ts-expect-error: another item's payload
  publisher.publishAll(swapped);

  typeOf(await rpc.request(ZodQuote, { km: 1 }, { timeoutMs: 9 })).is<{ cents: number }>();
  typeOf(rpc.requestStream(ZodQuote, { km: 1 })).is<Observable<{ cents: number }>>();
  // @ts-expect-error: a wrong payload
  rpc.request(ZodQuote, { miles: 1 });
  // @ts-expect-error: a wrong payload
  rpc.requestStream(ZodQuote, { miles: 1 });
  // @ts-expect-error: the contract has no reply
  rpc.request(ZodGps, gps, { params });

  await connection.subscribe(ZodGps, { queue: 'q' }, (position, context) => {
    typeOf(position.at).is<Date>();
    typeOf(context.params).is<{ readonly id: string; readonly region: string }>();
  });
  await connection.subscribe(ZodGps, { queue: 'q', batch: { size: 2, waitMs: 9 } }, (all) =>
    typeOf(all[0].at).is<Date>(),
  );
  // @ts-expect-error: a wrong parameter
  await connection.subscribe(ZodGps, { queue: 'q' }, (_position: string) => {});
}

export class ZodHandlers {
  @AmqpSubscribe(ZodGps, { queue: 'q' })
  typed(_position: PayloadOf<typeof ZodGps>, context: ContextOf<typeof ZodGps>): AmqpContext {
    // @ts-expect-error: an unknown param
    void context.params.lane;
    return context;
  }

  @AmqpSubscribe(ZodGps, { queue: 'q' })
  decorated(@Payload() _position: { at: Date }, @Ctx() _context: AmqpContext, @Tenant() _tenant: string) {}

  @AmqpSubscribe(ZodGps, { queue: 'q', batch: { size: 2, waitMs: 9 } })
  batch(_positions: PayloadOf<typeof ZodGps>[], _contexts: AmqpContext[]) {}

  @AmqpSubscribe(ZodGps, { queue: 'q' })
  @AmqpSubscribe(ZodQuote, { queue: 'q' })
  either(_message: PayloadOf<typeof ZodGps | typeof ZodQuote>) {}

  // @ts-expect-error: the input in place of the output
  @AmqpSubscribe(ZodGps, { queue: 'q' })
  input(_position: { at: string }) {}

  // @ts-expect-error: more than the schema promises
  @AmqpSubscribe(ZodGps, { queue: 'q' })
  narrower(_position: PayloadOf<typeof ZodGps> & { speed: number }) {}

  // @ts-expect-error: a batch is an array
  @AmqpSubscribe(ZodGps, { queue: 'q', batch: { size: 2, waitMs: 9 } })
  single(_position: PayloadOf<typeof ZodGps>) {}

  // @ts-expect-error: the key is the contract's
  @AmqpSubscribe(ZodGps, { queue: 'q', routingKey: 'other' })
  rebound() {}

  @AmqpRpc(ZodQuote, { queue: 'q' })
  async quote({ km }: PayloadOf<typeof ZodQuote>) {
    return { cents: String(km) };
  }

  @AmqpRpc(ZodQuote, { queue: 'q' })
  quotes() {
    return of({ cents: '1' });
  }

  // @ts-expect-error: a wrong reply
  @AmqpRpc(ZodQuote, { queue: 'q' })
  async wrongReply() {
    return { cents: 1 };
  }

  // @ts-expect-error: a wrong reply in a stream
  @AmqpRpc(ZodQuote, { queue: 'q' })
  wrongReplies() {
    return of('1');
  }

  // @ts-expect-error: no reply
  @AmqpRpc(ZodQuote, { queue: 'q' })
  silent() {}

  // @ts-expect-error: the contract has no reply
  @AmqpRpc(ZodGps, { queue: 'q' })
  unanswerable() {}
}

export async function valibotCalls() {
  typeOf({} as PayloadOf<typeof ValibotGps>).is<{ fix: '2d' | '3d'; at: Date }>();
  typeOf(await rpc.request(ValibotQuote, { km: 1 })).is<{ cents: number }>();
  publisher.publish(ValibotGps, gps, { params });
  publisher.publishAll([{ contract: ValibotGps, payload: gps, options: { params } }]);
  // @ts-expect-error: a wrong payload
  publisher.publish(ValibotGps, { fix: '3d', at: new Date() }, { params });
  // @ts-expect-error: a wrong payload
  publisher.publishAll([{ contract: ValibotQuote, payload: { km: '1' } }]);
  // @ts-expect-error: a wrong payload
  rpc.request(ValibotQuote, { miles: 1 });
  // @ts-expect-error: a missing param
  publisher.publish(ValibotGps, gps, { params: { region: 'eu' } });
  // @ts-expect-error: an unknown param
  publisher.publish(ValibotGps, gps, { params: { ...params, lane: '1' } });
}

export class ValibotHandlers {
  @AmqpSubscribe(ValibotGps, { queue: 'q' })
  right(_position: { at: Date }) {}

  // @ts-expect-error: a wrong parameter
  @AmqpSubscribe(ValibotGps, { queue: 'q' })
  wrong(_position: { at: string }) {}

  @AmqpRpc(ValibotQuote, { queue: 'q' })
  rightReply() {
    return { cents: '1' };
  }

  // @ts-expect-error: a wrong reply
  @AmqpRpc(ValibotQuote, { queue: 'q' })
  wrongReply() {
    return { cents: 1 };
  }
}

export async function withoutPayload() {
  const shape = { exchange: 'clock', schema: z.void(), reply: z.number() };
  typeOf(await rpc.request<number>('clock', 'now')).is<number>();
  typeOf(await rpc.request(defineMessage({ ...shape, routingKey: 'now' }))).is<number>();
  typeOf(rpc.requestStream(defineMessage({ ...shape, routingKey: 'ticks' }))).is<Observable<number>>();
  await rpc.request(ZodQuote, { km: 1 }, { correlationId: 'mine' });
  // @ts-expect-error -- it needs a payload
  rpc.request(ZodQuote);
  // @ts-expect-error -- it needs params
  rpc.request(defineMessage({ ...shape, routingKey: 'now.{zone}' }));
}
