import {
  amqp10,
  type Amqp10Address,
  type Amqp10Node,
  type Amqp10Options,
  type Amqp10Source,
} from 'nestjs-amqp-kit/amqp10';
import { equal, failsWith, filled, has } from '../support/expect.js';
import { scenario } from '../support/scene.js';

scenario('AMQP 1.0 carries messages in both dialects', async (scene) => {
  const [exchange, queue] = [scene.name(), scene.name()];
  const rabbit = await scene.boot({
    driver: amqp10({ dialect: 'rabbitmq' }),
    topology: { exchanges: [{ name: exchange, type: 'fanout' }], queues: [queue], bindings: [{ exchange, queue }] },
  });
  await rabbit.publisher.publish(exchange, 'key', 'from rabbitmq');

  const nodes: Amqp10Node[] = [];
  const options: Amqp10Options = {
    dialect: 'generic',
    containerId: scene.name(),
    address: (node): Amqp10Address => {
      nodes.push(node);
      return { address: `/${node.kind}s/${node.name}`, capabilities: [node.kind] };
    },
  };
  const { connection, publisher } = await scene.boot({ driver: amqp10(options), topology: { mode: 'skip' } });
  const got: unknown[] = [];
  await connection.subscribe({ queue }, (payload) => got.push(payload));
  await publisher.publish(exchange, 'key', 'from generic');
  equal(await filled(2, got), ['from rabbitmq', 'from generic']);
  const nodeNamed = (wanted: string) => nodes.find(({ name }) => name === wanted)!;
  has(nodeNamed(queue), { kind: 'queue', role: 'source' });
  has(nodeNamed(exchange), { kind: 'exchange', role: 'target' });
});

scenario(`RabbitMQ's dialect refuses a source's options`, async (scene) => {
  const queue = scene.name();
  const source: Amqp10Source = { selector: `region = 'eu'`, noLocal: true, durableSubscription: 'billing' };
  const subscribe = async () => {
    const { connection } = await scene.boot({ driver: amqp10({ containerId: queue, sources: { [queue]: source } }) });
    return connection.subscribe({ queue, retry: false, deadLetter: false }, () => undefined);
  };
  await failsWith('UNSUPPORTED', subscribe());
});
