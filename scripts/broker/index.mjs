/** Private RabbitMQ brokers: free loopback ports, throwaway data, and nothing left behind. */
import { randomUUID } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { findRabbitMq } from './install.mjs';
import { RabbitNode } from './node.mjs';
import { freePort, isListening, LOOPBACK } from './ports.mjs';
import { Sandbox } from './sandbox.mjs';
import { waitFor } from './wait.mjs';

export { HOW_TO_GET_A_BROKER, NoBrokerError } from './install.mjs';

// For every Erlang VM, the tools' too: use our epmd, stay on loopback, and don't spin while idle.
const ERLANG_FLAGS =
  '-start_epmd false -kernel inet_dist_use_interface {127,0,0,1} +sbwt none +sbwtdcpu none +sbwtdio none';

/** One node, with a `close()` that kills it and removes its data. */
export async function startBroker(features = []) {
  const { nodes, close } = await startCluster(1, features);
  return Object.assign(nodes[0], { close });
}

/** A feature is `{ config?, plugins?, ports? }`; test/support/private-broker.ts has the types. */
export async function startCluster(size, features = []) {
  const { scripts, path } = await findRabbitMq();
  const sandbox = new Sandbox();
  try {
    const env = await startEpmd(sandbox, path);
    const names = Array.from({ length: size }, (_, index) => `rabbit${index + 1}@localhost`);
    const plugins = features.flatMap((feature) => feature.plugins ?? []);
    const portNames = ['amqp', 'distribution', ...features.flatMap((feature) => feature.ports ?? [])];
    const nodes = [];
    for (const name of names) {
      const ports = {};
      for (const use of portNames) ports[use] = await freePort();
      const extra = features.flatMap(({ config = [] }) => (typeof config === 'function' ? config(ports) : config));
      nodes.push(
        new RabbitNode({
          sandbox,
          scripts,
          env,
          name,
          ports,
          config: [...baseConfig(ports, name, names[0]), ...extra],
          plugins,
        }),
      );
    }
    await nodes[0].start();
    await Promise.all(nodes.slice(1).map((node) => node.start()));
    return { nodes, close: () => sandbox.close() };
  } catch (error) {
    await sandbox.close();
    throw error;
  }
}

/** Left to itself, Erlang starts an epmd that never ends. Resolves with the environment that points to ours. */
async function startEpmd(sandbox, path) {
  const port = await freePort();
  const env = {
    PATH: path,
    HOME: sandbox.folder,
    LANG: process.platform === 'darwin' ? 'en_US.UTF-8' : 'C.UTF-8',
    ERL_EPMD_ADDRESS: LOOPBACK,
    ERL_EPMD_PORT: String(port),
    ERL_AFLAGS: ERLANG_FLAGS,
    // By default every broker pins its schedulers to the same cores.
    RABBITMQ_SCHEDULER_BIND_TYPE: 'u',
  };
  writeFileSync(join(sandbox.folder, '.erlang.cookie'), randomUUID(), { mode: 0o400 });
  sandbox.spawn('epmd', [], { env, logFile: join(sandbox.folder, 'epmd.log') });
  await waitFor(() => isListening(port), 'epmd to start', 10_000);
  return env;
}

/** A node waits a long time for listed peers that aren't up, so the first lists none and the others only the first. */
function baseConfig(ports, name, first) {
  const lines = [`listeners.tcp.1 = ${LOOPBACK}:${ports.amqp}`, 'log.console.use_colors = off'];
  if (name === first) return lines;
  return [
    ...lines,
    'cluster_formation.peer_discovery_backend = classic_config',
    `cluster_formation.classic_config.nodes.1 = ${first}`,
    `cluster_formation.classic_config.nodes.2 = ${name}`,
  ];
}
