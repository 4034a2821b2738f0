/** Addresses that someone has set up on the broker, which an app names without saying what kind they are. */
import { Controller } from '@nestjs/common';
import { EventPattern } from '@nestjs/microservices';
import { AmqpServer } from 'nestjs-amqp-kit';
import { amqp10 } from 'nestjs-amqp-kit/amqp10';
import { startApp } from '../support/app.js';
import { brokerUrl, uniqueName } from '../support/broker.js';
import { startJobs } from '../support/handlers.js';
import { listen } from '../support/microservice.js';
import { until } from '../support/wait.js';
import { admin, broker, holds, itOnArtemis } from './broker.js';

@Controller()
class Trucks {
  @EventPattern('truck.lost')
  lost() {}
}

describe(`an address that exists on ${broker.title}`, () => {
  itOnArtemis('keeps what is published to it, if it is only a queue', async () => {
    const queue = uniqueName('orders');
    await admin.createQueue(queue);

    await (await startApp()).publisher.publish(queue, 'order.7', 7);

    await holds(queue, 1);
    const options = { exchange: queue, routingKey: 'order.{id}', queue };
    const jobs = await startJobs(options, undefined, { topology: { mode: 'skip' } });
    await jobs.reaches('handled', 1);
    expect(jobs.calls).toMatchObject([{ payload: 7, context: { params: { id: '7' } } }]);
  });

  itOnArtemis(`keeps what is sent to a topic's queue by its fully qualified name`, async () => {
    const [topic, name] = [uniqueName('orders'), uniqueName('billing')];
    const queue = `${topic}::${name}`;
    const driver = amqp10({ address: () => ({ address: queue, capabilities: ['topic'] }) });
    const jobs = await startJobs({ queue }, undefined, { driver });

    await (await startApp()).publisher.sendToQueue(queue, 1);

    await jobs.reaches('handled', 1);
  });

  it('keeps what is published to it, if the address option says that it is a queue', async () => {
    const queue = uniqueName('orders');
    await admin.createQueue(queue);
    const driver = amqp10({ address: ({ name }) => ({ address: name, capabilities: ['queue'] }) });

    await (await startApp({ driver })).publisher.publish(queue, 'order.7', 7);

    await holds(queue, 1);
  });

  it('gets no subscription from a server with noAssert, which would never read it', async () => {
    const [exchange, queue] = [uniqueName('trucks'), uniqueName('fleet')];
    const root = () => ({ driver: amqp10({ containerId: queue }) });
    const strategy = new AmqpServer({ url: brokerUrl, ...root(), queue, exchange, wildcards: true, noAssert: true });
    await (await listen({ strategy }, { controllers: [Trucks] })).app.close();
    const { publisher } = await startApp();
    await publisher.publish(exchange, 'truck.lost', 'before');

    const jobs = await startJobs({ exchange, queue }, undefined, root());
    await publisher.publish(exchange, 'truck.lost', 'after');

    expect(await until(() => jobs.calls[0], 'the first message')).toMatchObject({ payload: 'after' });
  });
});
