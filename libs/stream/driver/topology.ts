import { setTimeout as sleep } from 'node:timers/promises';
import type { TopologyAdmin } from '../../core/driver.js';
import { AmqpError } from '../../core/errors.js';
import { isTypedValue } from '../../core/field-value.js';
import type { QueueSpec } from '../../core/topology.js';
import type { Properties } from '../codec/fields.js';
import { answeredWith, Code } from '../protocol/responses.js';
import type { Session } from '../protocol/session.js';
import { partitionsIfAny } from './directory.js';

/** The broker ignores any other without a word. */
const ARGUMENTS = [
  'x-max-age',
  'x-max-length-bytes',
  'x-stream-max-segment-size-bytes',
  'x-stream-filter-size-bytes',
  'x-initial-cluster-size',
  'x-queue-leader-locator',
];

/** A super stream's name is taken before its partitions are there, so one that another process is making looks short. */
const SETTLING = { looks: 25, gapMs: 200 };

export function unsupported(what: string): AmqpError {
  return new AmqpError('UNSUPPORTED', `the stream protocol has no ${what}; use a connection with the default driver`);
}

/**
 * When two connections create one super stream in the same instant, the broker undoes the loser's work, and the winner's
 * exchange with it. The connections of one driver, which boot together, therefore go one after the other.
 */
export class OneAtATime {
  #last: Promise<unknown> = Promise.resolve();

  run(work: () => Promise<void>): Promise<void> {
    const done = this.#last.then(work);
    this.#last = done.catch(() => undefined);
    return done;
  }
}

/** Streams and super streams. All else is `UNSUPPORTED`. */
export class StreamTopology implements TopologyAdmin {
  constructor(
    private readonly session: Session,
    private readonly superStreams: OneAtATime,
  ) {}

  declareExchange = () => Promise.reject(unsupported('exchanges'));
  findExchange = this.declareExchange;
  bind = () => Promise.reject(unsupported('bindings'));
  purgeQueue = () => Promise.reject(unsupported('way to purge'));

  async declareQueue(queue: QueueSpec): Promise<string> {
    const { 'x-queue-type': type, 'x-partitions': partitions, ...rest } = queue.arguments;
    if (type !== 'stream' || !queue.durable || queue.exclusive || queue.autoDelete) {
      throw unsupported(`queues but durable ones of type: 'stream'`);
    }
    const properties = propertiesOf(rest);
    if (partitions === undefined) await this.#create(queue.name, properties);
    else await this.superStreams.run(() => this.#createSuperStream(queue.name, Number(partitions), properties));
    return queue.name;
  }

  /** The protocol counts neither messages nor consumers. */
  async findQueue(name: string) {
    return (await partitionsIfAny(this.session, name)).length > 0 ? { messages: 0, consumers: 0 } : undefined;
  }

  async deleteQueue(stream: string): Promise<void> {
    const [first] = await partitionsIfAny(this.session, stream);
    if (first === undefined) return;
    await this.session.calls.make(first === stream ? 'delete' : 'deleteSuperStream', { stream }, `delete '${stream}'`);
  }

  async #create(stream: string, properties: Properties): Promise<void> {
    try {
      await this.session.calls.make('create', { stream, properties }, `create stream '${stream}'`);
    } catch (error) {
      // The broker says "exists" only of a stream that matches, and has one code for a mismatch and a bad argument.
      if (answeredWith(error, Code.streamExists)) return;
      if (!answeredWith(error, Code.preconditionFailed) || !(await this.findQueue(stream))) throw error;
      throw new AmqpError('TOPOLOGY_MISMATCH', `Stream '${stream}' exists with other arguments`, { cause: error });
    }
  }

  /** Partitions and binding keys are named as `rabbitmq-streams add_super_stream` names them. */
  async #createSuperStream(stream: string, count: number, properties: Properties): Promise<void> {
    const keys = Array.from({ length: count }, (_, index) => String(index));
    const request = { stream, keys, partitions: keys.map((key) => `${stream}-${key}`), properties };
    try {
      await this.session.calls.make('createSuperStream', request, `create super stream '${stream}'`);
    } catch (error) {
      if (!answeredWith(error, Code.streamExists)) throw error;
      const found = await this.#settledPartitions(stream, count);
      if (found.length === 0) {
        const problem = `'${stream}' is no super stream, but its name or that of a partition, such as '${stream}-0', is taken`;
        throw new AmqpError('TOPOLOGY_MISMATCH', problem, { cause: error });
      }
      if (found.length !== count || found[0] === stream) {
        const actual = found[0] === stream ? 'is a plain stream' : `has ${found.length} partitions, not ${count}`;
        throw new AmqpError('TOPOLOGY_MISMATCH', `'${stream}' exists, and ${actual}`, { cause: error });
      }
      // Unless told otherwise, some versions give the partitions this argument, and then compare it like any other.
      const balanced = { 'queue-leader-locator': 'balanced', ...properties };
      await this.#create(found[0], balanced).catch(() => this.#create(found[0], properties));
    }
  }

  async #settledPartitions(stream: string, count: number): Promise<readonly string[]> {
    for (let look = 1; ; look++) {
      const found = await partitionsIfAny(this.session, stream);
      if (found.length >= count || found[0] === stream || look === SETTLING.looks) return found;
      await sleep(SETTLING.gapMs);
    }
  }
}

function propertiesOf(args: QueueSpec['arguments']): Properties {
  const properties: Record<string, string> = {};
  for (const [name, given] of Object.entries(args)) {
    if (given === undefined) continue;
    if (!ARGUMENTS.includes(name)) throw unsupported(`argument ${name}`);
    const value = isTypedValue(given) ? given.value : given;
    // The broker drops the connection on a size that is no whole number.
    const isText = name === 'x-max-age' || name === 'x-queue-leader-locator';
    if (typeof value === 'object' || !(isText || /^\d+$/.test(String(value)))) {
      throw new AmqpError('PRECONDITION_FAILED', `${name} must be ${isText ? 'a string' : 'a whole number'}`);
    }
    properties[name.slice('x-'.length)] = String(value);
  }
  return properties;
}
