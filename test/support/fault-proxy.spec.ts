import { once } from 'node:events';
import { connect, createServer, type AddressInfo, type Server, type Socket } from 'node:net';
import { FaultProxy } from './fault-proxy.js';
import { until } from './wait.js';

describe('FaultProxy', () => {
  let server: Server;
  let proxy: FaultProxy;
  let accepted: ReturnType<typeof record>[];

  function record(socket: Socket) {
    const end = { socket, text: '' };
    socket.on('error', () => undefined).on('data', (chunk) => (end.text += chunk.toString()));
    return end;
  }

  async function dial() {
    const index = accepted.length;
    const client = record(connect(proxy.port, '127.0.0.1'));
    return { client, broker: await until(() => accepted[index], 'the connection to arrive') };
  }

  beforeEach(async () => {
    accepted = [];
    server = createServer((socket) => accepted.push(record(socket)));
    await once(server.listen(0, '127.0.0.1'), 'listening');
    proxy = await FaultProxy.start(`amqp://user:secret@127.0.0.1:${(server.address() as AddressInfo).port}/vhost`);
  });

  afterEach(async () => {
    await proxy.close();
    await once(server.close(), 'close');
  });

  it('keeps the credentials and vhost in its URL', () => {
    expect(proxy.url).toBe(`amqp://user:secret@127.0.0.1:${proxy.port}/vhost`);
  });

  it.each(['toBroker', 'toClient'] as const)('cuts after an exact number of bytes %s', async (direction) => {
    const { client, broker } = await dial();
    const [from, to] = direction === 'toBroker' ? [client, broker] : [broker, client];
    from.socket.write('abc');
    await until(() => to.text === 'abc', 'the first bytes');

    proxy.cutAfter(2, direction);
    from.socket.write('defgh');

    await until(() => from.socket.destroyed && to.socket.destroyed, 'both ends to close');
    expect(to.text).toBe('abcde');
  });

  it('cuts one connection and leaves the other', async () => {
    const [first, second] = [await dial(), await dial()];

    proxy.connections[0].cut();
    await until(() => first.client.socket.destroyed, 'the cut');
    second.client.socket.write('alive');

    await until(() => second.broker.text === 'alive', 'the other connection to carry bytes');
    expect(proxy.openConnections).toEqual([proxy.connections[1]]);
  });

  it('passes neither bytes nor a close while silent', async () => {
    const { client, broker } = await dial();

    proxy.silence();
    client.socket.end('lost');
    await until(() => proxy.openConnections.length === 0, 'the proxy to see the close');
    proxy.accept();
    await dial();

    expect(broker.text).toBe('');
    expect(broker.socket.readableEnded).toBe(false);
  });

  it('refuses connections, then accepts them again', async () => {
    proxy.refuse();
    const { socket } = record(connect(proxy.port, '127.0.0.1'));
    await until(() => socket.destroyed, 'the refusal');
    proxy.accept();
    await dial();

    expect([proxy.refused, proxy.connections.length]).toEqual([1, 1]);
  });
});
