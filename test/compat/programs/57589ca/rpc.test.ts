import { Injectable, NotFoundException } from '@nestjs/common';
import { AmqpRpc, type AmqpContext, type RequestOptions, type RpcOptions } from 'nestjs-amqp-kit';
import { lastValueFrom, range, toArray } from 'rxjs';
import { equal, failsWith, has } from '../support/expect.js';
import { scenario } from '../support/scene.js';

scenario('a request is answered, refused or times out', async (scene) => {
  const [exchange, unserved] = [scene.name(), scene.name()];
  const options: RpcOptions = { exchange, routingKey: 'count', queue: scene.name() };
  @Injectable()
  class Counter {
    @AmqpRpc(options)
    count(count: number, context: AmqpContext) {
      if (count === 0) throw new NotFoundException('nothing to count');
      return range(context.headers.from as number, count);
    }
  }
  const { rpc } = await scene.boot({ topology: { queues: [unserved] } }, [Counter]);
  const fromFive: RequestOptions = { headers: { from: 5 } };
  equal(await rpc.request<number>(exchange, 'count', 3, fromFive), 7);
  equal(await lastValueFrom(rpc.requestStream<number>(exchange, 'count', 3, fromFive).pipe(toArray())), [5, 6, 7]);

  const refusal = await failsWith('RPC_REMOTE', rpc.request(exchange, 'count', 0));
  has(refusal, { retryable: false, remote: { statusCode: 404, message: 'nothing to count' } });
  has(await failsWith('RPC_TIMEOUT', rpc.request('', unserved, 1, { timeoutMs: 300 })), { retryable: true });
});
