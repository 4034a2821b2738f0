/** Where RabbitMQ 4.3 differs from 4.2 over AMQP 1.0, as its source has it. */
import { writeComposite } from '../../libs/amqp10/codec/composites.js';
import { MessageWriter, RABBITMQ } from '../../libs/amqp10/codec/message.js';
import { LinkBrowser, openReceiver } from '../../libs/amqp10/driver/receiving.js';
import { DEFAULT_LIMITS } from '../../libs/core/message.js';
import { Script } from '../amqp10/scripted.js';
import { bytesOf } from '../amqp10/values.js';
import { until } from '../support/wait.js';

const SOURCE = { queue: 'jobs', conventions: RABBITMQ, limits: DEFAULT_LIMITS };

/** It is redelivered if it has any `counts`. */
function transfer(script: Script, deliveryId: number, counts?: object): void {
  const sections = bytesOf((writer) =>
    new MessageWriter(RABBITMQ, DEFAULT_LIMITS).write(writer, 'a', { headers: counts }),
  );
  const header = bytesOf((writer) => writeComposite(writer, { kind: 'header', firstAcquirer: counts === undefined }));
  const payload = counts
    ? sections
    : Buffer.concat([header, sections.subarray(sections.indexOf(Buffer.of(0, 0x53, 0x73)))]);
  script.receive({ kind: 'transfer', handle: 9, deliveryId }, payload);
}

async function attached<T>(script: Script, open: (session) => Promise<T>): Promise<T> {
  const session = script.connection.session();
  const opening = open(session);
  script.attach(session.links()[0] as any);
  return opening;
}

async function consume(script: Script) {
  const deliveries = [];
  const options = { queue: 'jobs', prefetch: 5, onDelivery: (delivery) => deliveries.push(delivery) };
  const receiver = await attached(script, (session) => openReceiver(session, {}, SOURCE, options));
  script.sent();
  return { receiver, deliveries };
}

describe('RabbitMQ 4.3 over AMQP 1.0, scripted', () => {
  it(`counts failed deliveries, not hand-backs or a count that came from another queue`, async () => {
    const script = Script.open();
    const { deliveries } = await consume(script);

    transfer(script, 0, { 'x-acquired-count': 40 });
    transfer(script, 1, { 'x-acquired-count': 40, 'x-delivery-count': 11 });
    transfer(script, 2, { 'x-acquired-count': 1, 'x-delivery-count': 19 });

    expect(deliveries.map(({ deliveryCount }) => deliveryCount)).toEqual([0, 11, 0]);
  });

  it('releases a message at the consumer timeout, which ends the receiver after the acks that are due', async () => {
    const script = Script.open();
    const { receiver, deliveries } = await consume(script);
    for (const id of [0, 1]) transfer(script, id);
    deliveries[1].settle('accept');

    script.receive({ kind: 'disposition', role: false, first: 0, settled: false, state: { kind: 'released' } });

    expect(script.sent()).toMatchObject([{ first: 1, state: { kind: 'accepted' } }, { kind: 'detach' }]);
    expect(await receiver.closed).toMatchObject({
      code: 'TIMEOUT',
      message: expect.stringContaining('consumer timeout'),
    });
  });

  it('gets all that an earlier listing returned back in order, though it counted no delivery', async () => {
    const script = Script.open();
    const browser = await attached(script, (session) => LinkBrowser.open(session, '/queues/jobs.dead', SOURCE));
    const queue = [{ 'x-acquired-count': 1 }, { 'x-acquired-count': 1 }, undefined, undefined];
    let taken = 0;
    const frames = [];

    void browser.next().then(() => browser.close());
    await until(() => {
      for (const frame of script.sent()) {
        if (frame.drain) transfer(script, taken, queue[taken++]);
        else frames.push(frame);
      }
      return frames.some(({ kind }) => kind === 'detach');
    }, 'the detach');

    expect(frames).toMatchObject([{ first: 0, last: 2, state: { kind: 'released' } }, { kind: 'detach' }]);
  });

  it.each([
    ['amqp:resource-limit-exceeded', `queue 'jobs' exceeded maximum length`],
    ['amqp:precondition-failed', `queue 'jobs' is unavailable`],
  ])('rejects with %s, which is a nack and spares the sender', (condition, description) => {
    const script = Script.open();
    const { link, send, outcomes } = script.sender();
    script.flow({ handle: 9, deliveryCount: 0, linkCredit: 5 });
    send('a');

    const state = { kind: 'rejected', error: { kind: 'error', condition, description } } as const;
    script.receive({ kind: 'disposition', role: true, first: 0, settled: true, state });

    expect([outcomes, link.writable]).toEqual([['a rejected NACKED'], true]);
  });
});
