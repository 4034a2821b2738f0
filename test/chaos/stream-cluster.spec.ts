/**
 * Replication listens on every interface, and no setting changes that. So this file runs itself again in a network
 * namespace that has nothing but loopback, and starts its cluster only there.
 */
import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { type AddressInfo, connect as dial, createServer } from 'node:net';
import { networkInterfaces } from 'node:os';
import { join } from 'node:path';
import { rabbitStream } from 'nestjs-amqp-kit/stream';
import { afterTest, connect, contentsOf, firstFlaw, newStream } from '../stream/scene.js';
import { startApp } from '../support/app.js';
import { type BrokerNode, startCluster } from '../support/private-broker.js';
import { STREAMS, streamUrlOf } from '../support/streams.js';
import { until } from '../support/wait.js';

const PATIENCE_MS = 120_000;
/** Replicas find their leader by host name, so that gets a namespace too. */
const ISOLATED = ['-rnu', 'sh', '-c', 'ip link set lo up && hostname localhost && exec "$@"', 'sh'];

/** Hands each connection to the next running node. */
async function startBalancer(nodes: readonly BrokerNode[]): Promise<string> {
  let turn = 0;
  const server = createServer((client) => {
    const running = nodes.filter((node) => node.running);
    const broker = dial(running[turn++ % running.length].ports.stream, '127.0.0.1');
    for (const socket of [client, broker]) socket.on('error', () => [client, broker].forEach((end) => end.destroy()));
    client.pipe(broker).pipe(client);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  afterTest(() => server.close());
  return `rabbitmq-stream://127.0.0.1:${(server.address() as AddressInfo).port}`;
}

if (process.env.IN_NETWORK_NAMESPACE) {
  it("keeps a producer exact and a reader whole behind a load balancer, when the leader's node is killed", async () => {
    const COUNT = 30_000;
    expect(Object.keys(networkInterfaces())).toEqual(['lo']);
    // Nothing listens at the advertised addresses.
    const cluster = await startCluster({
      ...STREAMS,
      config: (ports) => STREAMS.config(ports).map((line) => line.replace(/(advertised_host = ).*/, '$1127.0.0.9')),
    });
    afterTest(() => cluster.close());
    const [leader, survivor] = cluster.nodes;
    const stream = await newStream(await connect(streamUrlOf(leader)));
    const url = await startBalancer(cluster.nodes.toReversed());
    const driver = rabbitStream({ addressResolver: 'entry' });
    const { app, publisher, connection } = await startApp({ url, driver });
    const handled = new Set<number>();
    const options = { queue: { name: stream, type: 'stream' }, stream: { from: 'first' } } as const;
    await connection.subscribe<number>(options, (n) => void handled.add(n));
    const status = JSON.parse(await survivor.cli('rabbitmq-streams', 'stream_status', stream, '--formatter', 'json'));
    expect(status.filter(({ role }) => role === 'writer').map(({ node }) => node)).toEqual([leader.name]);

    function* messages() {
      for (let n = 0; n < COUNT; n++) {
        if (n === COUNT / 2) void leader.kill();
        yield {
          exchange: '',
          routingKey: stream,
          payload: n,
          options: { producer: 'counter', timeoutMs: PATIENCE_MS },
        };
      }
    }
    await publisher.publishAll(messages());
    await until(() => handled.has(COUNT - 1), 'the reader to reach the end', PATIENCE_MS);
    await app.close();

    const stored = await contentsOf(await connect(url, { addressResolver: 'entry' }), stream);
    expect(leader.running).toBe(false);
    expect(
      firstFlaw(
        stored.map(({ body }) => Number(body.toString())),
        COUNT,
      ),
    ).toBeUndefined();
    expect(firstFlaw([...handled], COUNT)).toBeUndefined();
  });
} else if (spawnSync('unshare', [...ISOLATED, 'true']).status !== 0) {
  it.skip('survives the loss of a leader [needs unshare, ip and user namespaces]', () => undefined);
} else {
  it('survives the loss of a leader, in a network namespace', async () => {
    const jest = [process.execPath, join(__dirname, '../../node_modules/jest/bin/jest.js'), __filename];
    const child = spawn('unshare', [...ISOLATED, ...jest], { env: { ...process.env, IN_NETWORK_NAMESPACE: '1' } });
    afterTest(() => child.kill());
    let output = '';
    for (const stream of [child.stdout, child.stderr]) stream.on('data', (text) => (output += text));

    const [code] = await once(child, 'close');

    expect(code === 0 ? 'passed' : output).toBe('passed');
  });
}
