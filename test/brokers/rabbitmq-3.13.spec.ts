/** What RabbitMQ 3.13.7 answers in the few milliseconds in which another connection is creating a stream. */
import { amqp091 } from '../../libs/amqp091/driver/index.js';
import { startJobs } from '../support/handlers.js';
import { type Heard, useScriptedBroker } from './scripted-broker.js';

const NO_REPLICA = `PRECONDITION_FAILED - queue 'queue 'log' in vhost '/'' does not have a running replica on the local node`;

describe('a stream that RabbitMQ 3.13 lists before it runs, scripted,', () => {
  const broker = useScriptedBroker('RabbitMQ', '3.13.7');
  const start = (root = {}) =>
    startJobs({ queue: { name: 'log', type: 'stream' }, stream: { from: 'first' } }, undefined, {
      url: broker().url,
      driver: amqp091(),
      ...root,
    });
  const atFirst = (method: string, answer: (heard: Heard) => void) =>
    broker().on(method, (heard) => (broker().heard(method).length === 1 ? answer(heard) : heard.agree()));

  it.each([
    ['refuses the consumer', (heard: Heard) => heard.refuse(406, NO_REPLICA)],
    ['closes the connection', (heard: Heard) => heard.closeConnection(541, 'INTERNAL_ERROR')],
  ])('is waited for by a boot, when the broker %s', async (_, answer) => {
    atFirst('basic.consume', answer);

    const { connection } = await start();

    expect([connection.status, broker().heard('basic.consume').length]).toEqual(['ready', 2]);
  });

  it('gets a publish again over which the broker closed the connection', async () => {
    atFirst('basic.publish', (heard) => heard.closeConnection(541, 'INTERNAL_ERROR'));

    await (await start()).publisher.sendToQueue('log', 7);

    expect(broker().heard('basic.publish')).toMatchObject([{ body: '7' }, { body: '7' }]);
  });

  it(`fails the boot with the broker's words if it never runs`, async () => {
    broker().on('basic.consume', (heard) => heard.refuse(406, NO_REPLICA));

    await expect(start({ startup: { timeoutMs: 1_000 } })).rejects.toMatchObject({
      code: 'PRECONDITION_FAILED',
      replyText: NO_REPLICA,
    });
  });
});
