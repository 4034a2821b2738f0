import { NotFoundException } from '@nestjs/common';
import { Payload } from '@nestjs/microservices';
import { AmqpRpc, defineMessage, type AmqpContext, type RpcOptions } from 'nestjs-amqp-kit';
import { lastValueFrom, of, repeat, toArray } from 'rxjs';
import { z } from 'zod';
import { startApp } from '../support/app.js';
import { describeBroker, uniqueName } from '../support/broker.js';
import { latch } from '../support/handlers.js';
import { until } from '../support/wait.js';

async function serve(answer: (payload: any, context: AmqpContext) => unknown, options: RpcOptions = {}, root = {}) {
  const queue = uniqueName('rpc');
  class Server {
    @AmqpRpc({ queue, ...options })
    answer(payload: unknown, context: AmqpContext) {
      return answer(payload, context);
    }
  }
  return Object.assign(await startApp(root, { providers: [Server] }), { queue });
}

describeBroker('a request', () => {
  describe('with a correlationId of its own', () => {
    const mine = { correlationId: 'order-7' };

    it('carries it, and can be repeated from within the callback of its reply', async () => {
      const root = { publishBuffer: { maxMessages: 1 } };
      const { rpc, queue } = await serve((n, { properties }) => [n, properties.correlationId], {}, root);
      const second = await new Promise((resolve) =>
        rpc.request('', queue, 1, mine).subscribe(() => resolve(rpc.request('', queue, 2, mine))),
      );
      expect(second).toEqual([2, 'order-7']);
    });

    it('is refused while another has that id, which still gets its own reply', async () => {
      const slow = latch();
      const calls: unknown[] = [];
      const { rpc, queue, connection } = await serve((n) => (calls.push(n), slow.opened.then(() => n)));
      const first = rpc.request('', queue, 1, mine);
      const refusal = { code: 'INVALID_MESSAGE', message: expect.stringContaining('same correlationId') };
      await expect(rpc.request('', queue, 2, mine)).rejects.toMatchObject(refusal);
      await expect(lastValueFrom(rpc.requestStream('', queue, 3, mine))).rejects.toMatchObject(refusal);
      await expect(rpc.request('', queue, 4, { ...mine, signal: AbortSignal.abort() })).rejects.toThrow('aborted');
      slow.open();
      expect([await first, calls, connection.stats().pendingRequests]).toEqual([1, [1], 0]);
    });

    it('can be a stream that is subscribed to again when it ends', async () => {
      const { rpc, queue } = await serve(() => of(1, 2));
      expect(await lastValueFrom(rpc.requestStream('', queue, {}, mine).pipe(repeat(2), toArray()))).toEqual([
        1, 2, 1, 2,
      ]);
    });

    it.each([
      ['', 'must not be empty'],
      [7, 'must be a string'],
    ])('is refused if that is %j', async (correlationId: any, problem) => {
      const { rpc, queue } = await serve(() => 1);
      await expect(rpc.request('', queue, 1, { correlationId })).rejects.toThrow(`correlationId ${problem}`);
    });
  });

  describe('without a payload', () => {
    it('has an empty body, skips the transformers, and gives its handler undefined', async () => {
      const transformers = [{ outbound: (payload) => ({ payload }), inbound: ({ payload }) => payload ?? 'lost' }];
      const root = { transformers, defaults: { publish: { contentType: 'application/json' } } };
      const { rpc, queue } = await serve((payload, { body }) => [typeof payload, body.length], {}, root);
      expect(await rpc.request('', queue)).toEqual(['undefined', 0]);
      expect(await lastValueFrom(rpc.requestStream('', queue))).toEqual(['undefined', 0]);
    });

    it('differs from one of zero bytes, and its headers can be sent on with a payload', async () => {
      const { rpc, queue } = await serve((payload, { headers }) =>
        payload === undefined ? rpc.request('', queue, Buffer.alloc(0), { headers }) : Buffer.isBuffer(payload),
      );
      expect(await rpc.request('', queue)).toBe(true);
    });

    it('is checked by its contract', async () => {
      const shape = { exchange: uniqueName('clock'), routingKey: 'now', reply: z.number() };
      const Now = defineMessage({ ...shape, schema: z.void() });
      class Clock {
        @AmqpRpc(Now, { queue: uniqueName('clock') })
        now() {
          return 12;
        }
      }
      const { rpc } = await startApp({}, { providers: [Clock] });
      expect(await rpc.request(Now)).toBe(12);
      await expect(rpc.request(defineMessage({ ...shape, schema: z.string() }) as any)).rejects.toThrow('contract');
    });
  });

  it('gets the error of a handler that has acked it already', async () => {
    const fail = (_: unknown, context: AmqpContext) => {
      context.ack();
      throw new NotFoundException('no such truck');
    };
    const { rpc, queue } = await serve(fail, { ack: 'manual' });
    await expect(rpc.request('', queue, 1)).rejects.toMatchObject({ code: 'RPC_REMOTE', remote: { statusCode: 404 } });
  });

  it('that a pipe refuses with an error of its own is logged with the stack', async () => {
    const queue = uniqueName('rpc');
    function refuseEverything(): never {
      throw Object.assign(new Error('no good'), { issues: [] });
    }
    class Server {
      @AmqpRpc({ queue })
      answer(@Payload({ transform: refuseEverything }) _payload: unknown) {}
    }
    const { rpc, logs } = await startApp({}, { providers: [Server] });
    await expect(rpc.request('', queue, 1)).rejects.toMatchObject({ code: 'RPC_REMOTE' });
    const line = await until(() => logs.find(({ message }) => message.includes('no good')), 'the log line');
    expect(line.rest[0]).toContain('refuseEverything');
  });
});
