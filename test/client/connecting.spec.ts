import { randomUUID } from 'node:crypto';
import { createServer, Socket } from 'node:net';
import { inspect } from 'node:util';
import { connect } from 'nestjs-amqp-kit/client';
import { brokerUrl, describeBroker, uniqueName } from '../support/broker.js';
import { until } from '../support/wait.js';
import { method } from './frames.js';
import { afterTest, closedPort, failure, listen, open, scene, startProxy, withCode } from './scene.js';

const everything = (value: unknown) => inspect(value, { depth: Infinity, showHidden: true, getters: true });

/** Answers the client's first writes with `answers` in turn, and then stays silent or hangs up. */
function peer(answers: Buffer[], then: 'silence' | 'hang up') {
  return createServer((socket) => {
    let turn = 0;
    socket.on('data', () => {
      if (turn < answers.length) socket.write(answers[turn++]);
      else if (then === 'hang up') socket.end();
    });
  });
}

const START = method(0, 'connection.start', { mechanisms: Buffer.from('PLAIN') });
const STAGES: [string, Buffer[]][] = [
  ["waiting for the broker's greeting", []],
  ['logging in', [START]],
  ['agreeing on frameMax and channelMax', [START, method(0, 'connection.tune', { heartbeat: 1 })]],
];

describe('connecting to what is no working broker', () => {
  it('names a closed port, and not the password', async () => {
    const port = await closedPort();
    const error = await failure(connect(`amqp://app:s3cret@127.0.0.1:${port}/fleet`));
    expect(error).toMatchObject({ ...withCode('CONNECT_FAILED', `amqp://127.0.0.1:${port}/fleet`), retryable: true });
    expect(error.message).toContain('ECONNREFUSED');
    expect(everything(error)).not.toContain('s3cret');
  });

  it.each(STAGES)(
    'gives up, and lets go of the socket, when the peer falls silent while %s',
    async (stage, answers) => {
      const { port, sockets } = await listen(peer(answers, 'silence'));
      const error = await failure(connect(`amqp://127.0.0.1:${port}?connection_timeout=400`));
      expect(error).toMatchObject(withCode('CONNECT_FAILED', `no answer within 400 ms while ${stage}`));
      await until(() => sockets[0].destroyed, 'the socket to close');
    },
  );

  it.each(STAGES)('fails at once when the peer hangs up while %s', async (stage, answers) => {
    const { port } = await listen(peer(answers, 'hang up'));
    const error = await failure(connect(`amqp://app:s3cret@127.0.0.1:${port}`));
    expect(error).toMatchObject({ ...withCode('CONNECT_FAILED', `hung up while ${stage}`), retryable: true });
    expect(everything(error)).not.toContain('s3cret');
  });

  it('recognises an HTTP port', async () => {
    const { port } = await listen(peer([Buffer.from('HTTP/1.1 400 Bad Request\r\n\r\n')], 'silence'));
    expect(await failure(connect(`amqp://127.0.0.1:${port}`))).toMatchObject(withCode('PROTOCOL_ERROR', 'HTTP port'));
  });

  it('tries no further URL once its signal has aborted, and gives the reason as the cause', async () => {
    const reason = new Error('never mind');
    const attempt = connect(['amqp://127.0.0.1:1', 'amqp://127.0.0.1:2'], { signal: AbortSignal.abort(reason) });
    await expect(attempt).rejects.toMatchObject({ cause: reason, message: expect.stringContaining('127.0.0.1:1') });
  });

  it('lets go of the socket when its signal aborts', async () => {
    const { port, sockets } = await listen(peer([], 'silence'));
    const abort = new AbortController();
    const attempt = failure(connect(`amqp://127.0.0.1:${port}`, { signal: abort.signal }));
    await until(() => sockets[0], 'the connection');
    abort.abort();
    expect(await attempt).toMatchObject(withCode('CONNECT_FAILED', 'aborted'));
    await until(() => sockets[0].destroyed, 'the socket to close');
  });

  it('refuses an unknown option before it dials', async () => {
    const error = await failure(connect(`amqp://127.0.0.1:${await closedPort()}`, { heartbeat: 5 } as object));
    expect(error).toMatchObject(withCode('CONFIG_INVALID', 'did you mean heartbeatSeconds?'));
  });
});

describe('the client entry point', () => {
  it('loads without Nest or RxJS, and exports only what users need', () => {
    jest.isolateModules(() => {
      for (const name of ['@nestjs/common', '@nestjs/core', '@nestjs/microservices', 'rxjs']) {
        jest.doMock(name, () => {
          throw new Error(`${name} was loaded`);
        });
      }
      expect(Object.keys(jest.requireActual('nestjs-amqp-kit/client')).sort()).toEqual([
        'AmqpError',
        'connect',
        'typed',
      ]);
    });
  });
});

describeBroker('connecting to a broker', () => {
  it.each(['PLAIN', 'AMQPLAIN'] as const)('logs in with %s, and refuses a wrong password', async (mechanism) => {
    expect((await open({ mechanism })).serverProperties.capabilities).toMatchObject({ publisher_confirms: true });

    const error = await failure(connect(brokerUrl, { mechanism, password: 's3cret' }));
    expect(error).toMatchObject({
      ...withCode('AUTH_FAILED', new URL(brokerUrl).hostname),
      replyCode: 403,
      retryable: false,
    });
    expect(everything(error)).not.toContain('s3cret');
  });

  it('names a vhost that is refused', async () => {
    const error = await failure(connect(brokerUrl, { vhost: 'no-such-vhost' }));
    expect(error).toMatchObject({ ...withCode('ACCESS_REFUSED', "vhost 'no-such-vhost'"), replyCode: 530 });
  });

  it("takes the broker's offer, and never asks for more", async () => {
    const { frameMax, channelMax, heartbeatSeconds } = await open();
    expect(Math.min(frameMax, channelMax, heartbeatSeconds)).toBeGreaterThan(0);
    expect(await open({ frameMax: 2 ** 30, channelMax: 0 })).toMatchObject({ frameMax, channelMax, heartbeatSeconds });
    const lower = { frameMax: 8192, channelMax: 3, heartbeatSeconds: 7 };
    expect(await open(lower)).toMatchObject(lower);
  });

  it('goes on to the next URL when one is dead', async () => {
    expect((await open({}, [`amqp://127.0.0.1:${await closedPort()}`, brokerUrl])).open).toBe(true);
  });

  it("turns Nagle's algorithm off, and TCP keepalive on when heartbeats are off", async () => {
    const setNoDelay = jest.spyOn(Socket.prototype, 'setNoDelay');
    const setKeepAlive = jest.spyOn(Socket.prototype, 'setKeepAlive');
    afterTest(() => jest.restoreAllMocks());
    expect((await open({ heartbeatSeconds: 0 })).heartbeatSeconds).toBe(0);
    expect(setNoDelay).toHaveBeenCalledWith(true);
    expect(setKeepAlive).toHaveBeenCalledWith(true, expect.any(Number));
  });

  it('takes a new secret, and shows it nowhere', async () => {
    const { connection, channel, queue } = await scene({ holding: ['a'] });
    const secret = randomUUID();
    await connection.updateSecret(secret);
    const shown = everything([connection, channel, await channel.get(queue)]);
    expect([secret, 'password:'].filter((text) => shown.includes(text))).toEqual([]);
  });

  it('has all its channel numbers to use, again and again, also straight after the broker closed one', async () => {
    const connection = await open({ channelMax: 2 });
    await connection.channel();
    for (let round = 0; round < 10; round++) {
      const channel = await connection.channel();
      expect(channel.number).toBe(2);
      expect(await failure(connection.channel())).toMatchObject(withCode('RESOURCE_LOCKED', 'channelMax'));
      if (round % 2 === 0) await channel.close();
      else await failure(channel.queueDeclare(uniqueName('missing'), { passive: true }));
    }
  });

  it('closes cleanly with its channels, and refuses what comes after', async () => {
    const { connection, channel, queue } = await scene();
    const consumer = await channel.consume(queue, () => undefined);
    await Promise.all([connection.close(), connection.close()]);
    expect(await Promise.all([connection.closed, channel.closed, consumer.closed])).toEqual([
      undefined,
      undefined,
      undefined,
    ]);
    await consumer.cancel();
    for (const late of [() => connection.channel(), () => connection.updateSecret('x'), () => channel.qos(1)]) {
      expect(await failure(late)).toMatchObject({ code: 'CLOSED' });
    }
  });

  it("reports the broker's reason for closing the connection", async () => {
    const { connection, channel } = await scene();
    await channel.flow(true);
    expect(await failure(channel.flow(false))).toMatchObject({ code: 'UNSUPPORTED', replyCode: 540 });
    expect(await connection.closed).toMatchObject({ code: 'UNSUPPORTED', replyCode: 540 });
  });

  it('ends with a typed error, and not the process, on bytes that are no frame', async () => {
    const proxy = await startProxy();
    const connection = await open({}, proxy.url);
    proxy.connections[0].sendToClient(Buffer.alloc(100, 0xff));
    expect(await connection.closed).toMatchObject({ code: 'PROTOCOL_ERROR' });
    await until(() => proxy.openConnections.length === 0, 'the socket to close');
  });
});
