import type { Delivery, DriverConnection, Receiver, ReceiverOptions } from '../../../core/driver.js';
import { unsupported } from '../../../core/errors.js';
import type { OffsetStore, StreamOptions, Turns } from '../../../core/stream.js';
import { filterValuesOf, type StreamReadOptions } from '../../options/stream-options.js';
import type { Log } from '../../support/log.js';
import { Monitor } from '../../support/monitor.js';
import type { MissingStreams } from '../../topology/missing-streams.js';
import { StreamInspector } from './inspector.js';
import { Partition } from './partition.js';
import { ValueFilter } from './value-filter.js';

const DEFAULT_SAVE_INTERVAL_MS = 1_000;
/** How long a reader whose turn ends may finish what it holds. The broker waits a minute for its answer. */
const LEAVE_TIMEOUT_MS = 10_000;

/**
 * Makes a stream look like a queue to its consumer: one receiver for all its partitions, which starts after the last
 * message that the receiver before it finished.
 */
export class StreamReader {
  readonly #partitions = new Map<string, Partition>();
  readonly #filter: ValueFilter | undefined;
  readonly #expression: StreamOptions['expression'];
  readonly #progress = new Monitor();
  /** Set for a stream with one partition, to save a lookup per message. */
  #only: Partition | undefined;
  /** Up to when a deletion of the stream has been taken into account. */
  #checkedAt = performance.now();

  constructor(
    private readonly owner: string,
    private readonly options: StreamReadOptions,
    private readonly missingStreams: MissingStreams,
    private readonly log: Log,
  ) {
    const { filter, filterHeader, matchUnfiltered = false } = options;
    const values = filterValuesOf(options);
    this.#filter =
      values &&
      new ValueFilter(values, matchUnfiltered, filterHeader, () => {
        const problem = `${owner} skips messages that passed the broker's filter, because they show no filter value`;
        log.warn(
          `${owner}'s filter`,
          `${problem}. Set stream.filterHeader to the header that their publisher filters by`,
        );
      });
    this.#expression = values ? undefined : (filter as StreamOptions['expression']);
  }

  /** Its handler is done with it. */
  readonly finish = (delivery: Delivery): void => {
    (this.#only ?? this.#partitions.get(delivery.partition ?? ''))?.cursor.finish(delivery);
    this.#progress.notify();
  };

  /** The receiver stores its offsets as it goes, and before `closed` resolves. */
  async open(connection: DriverConnection, options: ReceiverOptions): Promise<Receiver> {
    if (this.#expression && !connection.filtersByExpression) {
      throw unsupported('a stream.filter by properties, headers or sql needs driver: amqp10(), and RabbitMQ');
    }
    const store = this.#storeOn(connection);
    const names = (await connection.partitionsOf?.(options.queue)) ?? [options.queue];
    const partitions = names.map((name) => this.#partitionOf(name));
    this.#only = partitions.length === 1 ? partitions[0] : undefined;
    /** The partitions whose offset this reader may store: with `singleActive`, only those where it is active. */
    const held = new Set(this.options.singleActive ? [] : partitions);

    const inspectors = names.map((name) => new StreamInspector(connection, name));
    const now = performance.now();
    const wasMissing = this.missingStreams.wasMissingSince(options.queue, this.#checkedAt);
    await Promise.all(partitions.map((partition, at) => partition.checkIdentity(inspectors[at], store, wasMissing)));
    this.#checkedAt = now;

    const opened = await Promise.allSettled(
      partitions.map((partition, at) => this.#attach(connection, options, partition, inspectors[at], store, held)),
    );
    const receivers = opened.flatMap((result) => (result.status === 'fulfilled' ? [result.value] : []));
    const closeAll = () => Promise.all(receivers.map((receiver) => receiver.close()));
    const failure = opened.find((result) => result.status === 'rejected');
    if (failure) {
      await closeAll();
      throw failure.reason;
    }

    const saveAll = (due: Iterable<Partition>) =>
      Promise.all(store ? [...due].map((partition) => partition.save(store)) : []);
    const tick = () => void saveAll([...held].filter((partition) => !partition.isSaving));
    const timer = store && setInterval(tick, this.options.saveIntervalMs ?? DEFAULT_SAVE_INTERVAL_MS).unref();
    const closed = Promise.race(receivers.map((receiver) => receiver.closed)).then(async (error) => {
      clearInterval(timer);
      await closeAll();
      // The reader that is active now may be further on, and the broker's store needs the connection that just ended.
      if (!this.options.singleActive && this.options.offsets !== 'broker') await saveAll(held);
      return error;
    });
    return {
      closed,
      stop: async () => void (await Promise.all(receivers.map((receiver) => receiver.stop()))),
      close: async () => {
        await saveAll(held);
        await closeAll();
        await closed;
      },
    };
  }

  async #attach(
    connection: DriverConnection,
    options: ReceiverOptions,
    partition: Partition,
    inspector: StreamInspector,
    store: OffsetStore | undefined,
    held: Set<Partition>,
  ): Promise<Receiver> {
    const turns: Turns | undefined = !this.options.singleActive
      ? undefined
      : {
          group: this.options.consumer ?? '',
          superStream: partition.stream === options.queue ? undefined : options.queue,
          onTurn: async () => {
            const from = await partition.attach(new StreamInspector(connection, partition.stream), store);
            held.add(partition);
            return from;
          },
          onLeave: async () => {
            await this.#progress.until(() => partition.cursor.isQuiet || !connection.open, LEAVE_TIMEOUT_MS);
            if (store && held.delete(partition)) await partition.save(store);
          },
        };
    const onDelivery = (delivery: Delivery): void => {
      partition.note(delivery);
      if (this.#filter?.takes(delivery) ?? true) {
        partition.cursor.begin(delivery);
        options.onDelivery(delivery);
      } else {
        partition.cursor.pass(delivery);
        delivery.settle('accept');
      }
    };
    const stream = {
      from: turns ? 'next' : await partition.attach(inspector, store),
      filter: this.#filter,
      expression: this.#expression,
      turns,
    } as const;
    return connection.openReceiver({ ...options, queue: partition.stream, stream, onDelivery });
  }

  #partitionOf(name: string): Partition {
    let partition = this.#partitions.get(name);
    if (partition === undefined)
      this.#partitions.set(name, (partition = new Partition(name, this.owner, this.options, this.log)));
    return partition;
  }

  #storeOn(connection: DriverConnection): OffsetStore | undefined {
    const { offsets, singleActive } = this.options;
    if (singleActive && !connection.takesTurns) throw unsupported('stream.singleActive needs driver: rabbitStream()');
    if (offsets !== 'broker') return offsets;
    if (connection.offsets) return connection.offsets;
    throw unsupported(`stream.offsets: 'broker' needs driver: rabbitStream(); with this one, give an OffsetStore`);
  }
}
