/** Finding a stream's node, against scripted nodes. test/chaos does it with a real cluster. */
import { once } from 'node:events';
import { type AddressInfo, createServer, type Socket } from 'node:net';
import type { DriverConnection } from '../../libs/core/driver.js';
import { FrameParser } from '../../libs/stream/codec/frame-parser.js';
import { amqpError } from '../conformance/scene.js';
import { until } from '../support/wait.js';
import { answer } from './frames.js';
import { afterTest, connect } from './scene.js';

const HOST = '127.0.0.1';

/** A listener behind which the nth connection reaches the node that calls itself `portOf(n)`. */
async function listen(portOf: (nth: number, ownPort: number) => number, leaderPort?: number) {
  const sockets: Socket[] = [];
  const server = createServer((socket) => {
    const persona = { host: HOST, port: portOf(sockets.length, port), leaderPort };
    const parser = new FrameParser(
      (buffer, start, end) => socket.write(answer(buffer.subarray(start, end), persona)),
      8192,
    );
    sockets.push(socket.setNoDelay());
    socket.on('data', (data) => parser.push(data, data.length)).on('error', () => undefined);
  });
  await once(server.listen(0, HOST), 'listening');
  const { port } = server.address() as AddressInfo;
  afterTest(() => server.close());
  const open = () => sockets.filter((socket) => !socket.destroyed).length;
  return { port, url: `rabbitmq-stream://${HOST}:${port}`, sockets, open };
}

const itself = (_: number, ownPort: number) => ownPort;
const openSender = (connection: DriverConnection) =>
  connection.openSender({ exchange: '', stream: 'stream', onWritable: () => undefined });

describe("finding a stream's leader", () => {
  it('stays on its connection when that is to the leader, whatever address it advertises', async () => {
    const node = await listen(() => 1);

    await openSender(await connect(node.url));

    expect(node.sockets).toHaveLength(1);
  });

  it('connects once to the advertised address, and lets go of it with the first connection', async () => {
    const leader = await listen(itself);
    const entry = await listen(itself, leader.port);
    const connection = await connect(entry.url);

    const senders = await Promise.all([openSender(connection), openSender(connection)]);
    expect(leader.sockets).toHaveLength(1);

    entry.sockets[0].destroy();
    for (const { closed } of senders) expect(await closed).toEqual(amqpError('CONNECTION_LOST'));
    await until(() => leader.open() === 0, 'the driver to let go');
  });

  it('ends only the senders on a node that is lost, and goes there again for the next', async () => {
    const leader = await listen(itself);
    const connection = await connect((await listen(itself, leader.port)).url);
    const sender = await openSender(connection);

    leader.sockets[0].destroy();

    expect(await sender.closed).toEqual(amqpError('CONNECTION_LOST'));
    expect((await openSender(connection)).writable).toBe(true);
  });

  it('goes where the resolver says', async () => {
    const leader = await listen(() => 2);
    const entry = await listen(() => 1, 2);
    const addressResolver = jest.fn(async () => ({ host: HOST, port: leader.port }));

    await openSender(await connect(entry.url, { addressResolver }));

    expect(addressResolver.mock.calls).toEqual([
      [
        { host: HOST, port: 2 },
        { host: HOST, port: entry.port },
      ],
    ]);
    expect(leader.open()).toBe(1);
  });

  it('goes through a load balancer until the leader answers, and keeps none of the others', async () => {
    const balancer = await listen((nth) => 1 + (nth % 3), 3);

    await openSender(await connect(balancer.url, { addressResolver: 'entry' }));

    expect(balancer.sockets).toHaveLength(3);
    await until(() => balancer.open() === 2, 'the wrong one to close');
  });

  it('gives up on a load balancer that never reaches the leader, and names the fix', async () => {
    const balancer = await listen(() => 1, 2);

    const opening = openSender(await connect(balancer.url, { addressResolver: 'entry' }));

    await expect(opening).rejects.toThrow(/127.0.0.1:2: other nodes answered 30 times.*addressResolver/);
    expect(balancer.sockets).toHaveLength(31);
  });

  it.each([
    ['never answers', () => new Promise(() => undefined), /no answer within/],
    ['gives no address', () => 'somewhere', /must give \{ host, port \}/],
  ])('fails when the resolver %s', async (_what, addressResolver: any, problem) => {
    const entry = await listen(() => 1, 2);
    const connection = await connect(entry.url, { addressResolver }, { connectTimeoutMs: 1000 });

    await expect(openSender(connection)).rejects.toThrow(problem);
  });
});
