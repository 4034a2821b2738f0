/** `npm run test:brokers` runs this too, on the JMS brokers. */
import { amqp10 } from 'nestjs-amqp-kit/amqp10';
import { amqp091 } from '../../libs/amqp091/driver/index.js';
import { useScriptedBroker } from '../brokers/scripted-broker.js';
import { startApp } from '../support/app.js';
import { describeAmqp10, uniqueName } from '../support/broker.js';
import { startJobs } from '../support/handlers.js';
import { registerSdk, traced } from './scene.js';

const systemsOf = (items) =>
  new Set(items.flatMap(({ attributes }) => [attributes['messaging.system'], attributes['messaging.system.name']]));

describeAmqp10('messaging.system over AMQP 1.0', () => {
  it('names the broker that answered, in spans and in every metric', async () => {
    const sdk = registerSdk();
    const queue = uniqueName('jobs');
    const { publisher } = await startJobs({ queue }, undefined, { ...traced(), driver: amqp10() });

    await publisher.sendToQueue(queue, 1);
    await sdk.spans(`process ${queue}`);

    const points = (await sdk.collect()).flatMap(({ dataPoints }) => dataPoints as object[]);
    const expected = new Set([process.env.TEST_BROKER ? 'activemq' : 'rabbitmq']);
    expect([systemsOf(sdk.all()), systemsOf(points)]).toEqual([expected, expected]);
    expect(await sdk.points('amqp_kit.subscription.state', { 'amqp_kit.state': 'consuming' })).toMatchObject([
      { value: 1 },
    ]);
  });
});

describe('messaging.system over AMQP 0-9-1', () => {
  const broker = useScriptedBroker('LavinMQ', '2.9.0');

  it('names LavinMQ', async () => {
    const sdk = registerSdk();
    const { publisher } = await startApp({ ...traced(), url: broker().url, driver: amqp091() });

    await publisher.sendToQueue('jobs', 1);

    expect(systemsOf(await sdk.spans('send jobs'))).toEqual(new Set(['lavinmq']));
  });
});
