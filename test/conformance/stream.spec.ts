import { rabbitStream } from 'nestjs-amqp-kit/stream';
import type { Delivery, DriverConnection, ReceiverOptions, SenderOptions } from '../../libs/core/driver.js';
import { FILTER_HEADER } from '../../libs/core/stream.js';
import { describeStreams, streamUrl } from '../support/streams.js';
import { until } from '../support/wait.js';
import type { Harness } from './harness.js';
import { throughProxy } from './proxied.js';
import { bodiesOf, queueSpec, Scene } from './scene.js';
import { conformanceSuite } from './suite.js';

/** Every queue is a stream that is read from its start, and a sender writes to the latest one. */
class StreamScene extends Scene {
  #latest: string | undefined;

  override async queue(): Promise<string> {
    return (this.#latest = await this.topology.declareQueue(queueSpec({ arguments: { 'x-queue-type': 'stream' } })));
  }

  override async route() {
    return { exchange: '', queue: await this.queue() };
  }

  override fill(queue: string, bodies: readonly (string | Uint8Array)[]): Promise<void> {
    this.#latest = queue;
    return super.fill(queue, bodies);
  }

  override async sender(connection: DriverConnection, options: Partial<SenderOptions> = {}) {
    return super.sender(connection, { stream: this.#latest ?? (await this.queue()), ...options });
  }

  override receiver(connection: DriverConnection, queue: string, options: Partial<ReceiverOptions> = {}) {
    return super.receiver(connection, queue, { stream: { from: 'first' }, ...options });
  }

  override async ready(queue: string, count: number): Promise<void> {
    expect(await this.contents(queue)).toHaveLength(count);
  }

  override async contents(queue: string): Promise<Delivery[]> {
    await this.fill(queue, ['end']);
    const { deliveries } = await this.receiver(await this.connect(), queue, { prefetch: 1000 });
    await until(() => bodiesOf(deliveries).includes('end'), 'the marker');
    return deliveries.filter(({ body }) => body.toString() !== 'end');
  }
}

function noAlarms(): never {
  throw new Error('The stream protocol has no frame for an alarm');
}

describeStreams('the stream protocol driver', () => {
  const harness: Harness = {
    ...throughProxy(rabbitStream(), noAlarms, streamUrl),
    lacks: ['openBrowser', 'replyTo', 'exclusive'],
    fatalMessages: {
      'a message larger than a frame': { properties: { headers: { padding: 'x'.repeat(1024 * 1024) } } },
      'a filter value that is no string': { properties: { headers: { [FILTER_HEADER]: 7 } } },
      'a filter value over 32,767 bytes': { properties: { headers: { [FILTER_HEADER]: 'x'.repeat(32_768) } } },
    },
    exemptions: {
      'the protocol does not announce alarms': ['reports an alarm, during which its senders are not writable'],
      'there are no exchanges': [
        'fails to open on a missing exchange with NOT_FOUND, and harms nothing',
        'reports a message that reaches no queue as unroutable only if it is mandatory',
        'gives each message of a mixed burst its own outcome',
        'fails alone, with NOT_FOUND, when its exchange is deleted',
        'fails the calls under way',
        'names its exchange and routing key',
        'declares an exchange, a queue and a binding, and takes the same again',
        'binds one exchange to another, with arguments',
        'finds nothing where there is nothing, and creates nothing by looking',
        'gives each of many overlapping calls its own result, and a failure harms nothing',
      ],
      'a stream is never full, exclusive or purged': [
        'reports what a full queue refuses as rejected, and goes on',
        'lets the broker name an exclusive queue, which is locked to its connection and goes with it',
        'purges a queue and says how many went',
      ],
      'responses have neither counts nor words': [
        'finds what exists, and counts ready messages and consumers',
        "passes on the broker's words about a mismatch",
      ],
      'settling removes nothing, and every reader gets everything': [
        'keeps getting messages while it holds an old one',
        'settles each message by itself, in any order',
        'has a prefetch of its own, and settles only its own messages',
        'gets a released message again, marked as redelivered',
        'counts earlier deliveries on a quorum queue',
        'gets nothing after stop(), and can still settle what it holds',
        'loses nothing when it is stopped in full flow',
        'sends its settlements and hands back the rest when the %s closes',
        'is served first when its priority is higher',
      ],
    },
  };
  conformanceSuite(harness, new StreamScene(harness));
});
