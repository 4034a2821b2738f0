import { createServer } from 'node:net';
import { describeBroker } from '../support/broker.js';
import { until } from '../support/wait.js';
import { method } from './frames.js';
import { listen, open, startProxy, withCode } from './scene.js';

function blockEventLoop(ms: number): void {
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);
}

describeBroker('heartbeats', () => {
  it('keep an idle connection alive, and notice a silent network', async () => {
    const proxy = await startProxy();
    const [idle, silenced] = [await open({ heartbeatSeconds: 1 }), await open({ heartbeatSeconds: 1 }, proxy.url)];
    const { bytesRead } = idle.stats();

    proxy.silence();

    expect(await silenced.closed).toMatchObject(
      withCode('CONNECTION_LOST', 'no heartbeat or other data arrived for 2000 ms'),
    );
    // The broker drops a mute client after three intervals, in which it sends six beats of 8 bytes.
    await until(() => idle.stats().bytesRead >= bytesRead + 8 * 8 || !idle.open, 'eight heartbeats');
    expect((await idle.channel()).open).toBe(true);
  });

  it('blame a blocked event loop when the broker has given up on us', async () => {
    const connection = await open({ heartbeatSeconds: 1 });
    blockEventLoop(4500);
    expect(await connection.closed).toMatchObject(
      withCode('CONNECTION_LOST', /event loop had been blocked.*worker threads/),
    );
  });
});

describe('a deadline that passes while the event loop is blocked', () => {
  it('does not expire if the answer had arrived', async () => {
    const answers = [
      method(0, 'connection.start', { mechanisms: Buffer.from('PLAIN') }),
      method(0, 'connection.tune'),
      method(0, 'connection.open-ok'),
      method(1, 'channel.open-ok'),
    ];
    const server = createServer({ noDelay: true }, (socket) =>
      socket.on('data', () => {
        socket.write(answers.shift() ?? '');
        if (answers.length === 0) blockEventLoop(400);
      }),
    );
    const connection = await open({ timeoutMs: 300 }, `amqp://127.0.0.1:${(await listen(server)).port}`);
    expect((await connection.channel()).open).toBe(true);
  });
});
