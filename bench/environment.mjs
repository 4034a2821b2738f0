import { readFileSync } from 'node:fs';
import { availableParallelism, cpus } from 'node:os';

/** What a reader needs in order to judge or repeat a run. */
export async function describeEnvironment(url, { runs, scale, profileFolder }) {
  const { connect } = await import('nestjs-amqp-kit/client');
  const connection = await connect(url);
  await connection.close();
  return {
    date: new Date().toISOString().slice(0, 10),
    cpu: cpus()[0]?.model ?? 'an unknown CPU',
    cores: availableParallelism(),
    platform: `${process.platform} ${process.arch}`,
    node: process.versions.node,
    rabbitmq: connection.serverProperties.version,
    packages: JSON.parse(readFileSync(new URL('package.json', import.meta.url), 'utf8')).dependencies,
    runs,
    scale,
    profiled: profileFolder !== undefined,
  };
}
