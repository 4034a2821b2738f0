import { Controller } from '@nestjs/common';
import { EventPattern, MessagePattern } from '@nestjs/microservices';
import { RetryAfterError } from 'nestjs-amqp-kit';
import { InMemoryBroker } from 'nestjs-amqp-kit/testing';
import { lastValueFrom } from 'rxjs';
import { newClient, startServer } from '../support/microservice.js';
import { never } from './scene.js';

async function serve(options, handle) {
  const broker = new InMemoryBroker({ realTime: false });
  const calls = [];
  @Controller()
  class Jobs {
    @EventPattern('run')
    run(name) {
      return handle(name, calls.push(name));
    }

    @MessagePattern('ask')
    ask(name) {
      return handle(name, calls.push(name));
    }
  }
  const shared = { url: 'amqp://in-memory', driver: broker, queue: 'jobs' };
  const { counts } = await startServer({ ...shared, ...options }, { controllers: [Jobs] });
  const client = newClient(shared);
  return { broker, calls, counts, client };
}

describe('an AmqpServer', () => {
  it('starts nothing during the pause of a RetryAfterError, and uses no attempt', async () => {
    const busyOnce = (_, call) => call === 1 && Promise.reject(new RetryAfterError(5_000, { pause: true }));
    const { broker, calls, counts, client } = await serve({ retry: false }, busyOnce);
    await client.emit('run', 'a');
    await broker.idle();
    await client.emit('run', 'b');

    await broker.advance(4_999);
    expect(calls).toEqual(['a']);
    await broker.advance(1);
    expect(counts()).toMatchObject({ handled: 2, parked: 0 });
  });

  it("matches retry.rules against the handler's own error", async () => {
    const retry = { delaysMs: [], rules: [{ when: RangeError, delaysMs: [700] }] };
    const { broker, calls, counts, client } = await serve({ retry }, (name) =>
      Promise.reject(name === 'range' ? new RangeError() : new Error()),
    );
    await Promise.all([client.emit('run', 'range'), client.emit('run', 'other')]);

    await broker.advance(700);

    expect([calls, counts().parked]).toEqual([['range', 'other', 'range'], 2]);
  });

  it('answers a request that times out with an error, which its breaker leaves out', async () => {
    const { broker, counts, client } = await serve({ handlerTimeoutMs: 100, breaker: { failures: 1 } }, never);
    const failure = lastValueFrom(client.send('ask', 'a')).catch((error) => error);

    await broker.advance(100);

    expect(await failure).toMatchObject({ status: 'error' });
    expect(counts()).toMatchObject({ breaker: 'closed', inFlight: 0, parked: 0 });
  });
});
