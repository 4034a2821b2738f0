import { ValueType, type Meter } from '@opentelemetry/api';
import type { DepthReading } from '../core/instrumentation.js';
import { DESTINATION } from './attributes.js';
import type { Tally } from './tally.js';

/** A slow broker must not hold up the other metrics. */
const TIMEOUT_MS = 2_000;

type ReadDepths = () => Promise<readonly DepthReading[]>;

/** The broker's own counts, for the connections that have `queueDepth`. */
export function observeDepths(meter: Meter, tallies: () => Iterable<Tally>): void {
  const gauge = (name: string, unit: string, description: string) =>
    meter.createObservableGauge(`amqp_kit.queue.${name}`, { unit, description, valueType: ValueType.INT });
  const gauges = {
    ready: gauge('ready', '{message}', 'Messages that wait in the queue for a consumer'),
    consumers: gauge('consumers', '{consumer}', 'Consumers of the queue, in all replicas'),
    retrying: gauge('retrying', '{message}', `Messages that wait in the queue's retry queues`),
    parked: gauge('parked', '{message}', `Messages in the queue's dead queue`),
  };
  /** A collection joins a question that is still open, so that they don't pile up. */
  const asking = new Map<ReadDepths, ReturnType<ReadDepths>>();

  function ask(read: ReadDepths): Promise<readonly DepthReading[]> {
    const answer = asking.get(read) ?? read().finally(() => asking.delete(read));
    asking.set(read, answer);
    return new Promise((resolve) => {
      const timer = setTimeout(resolve, TIMEOUT_MS, []);
      void answer.then(resolve).finally(() => clearTimeout(timer));
    });
  }

  meter.addBatchObservableCallback(async (result) => {
    const sources = [...tallies()].flatMap((tally) => tally.update().map(({ depths }) => ({ tally, depths })));
    await Promise.all(
      sources.map(async ({ tally, depths }) => {
        for (const reading of depths ? await ask(depths) : []) {
          const attributes = { ...tally.attributes, [DESTINATION]: reading.queue };
          for (const name of Object.keys(gauges) as (keyof typeof gauges)[])
            result.observe(gauges[name], reading[name], attributes);
        }
      }),
    );
  }, Object.values(gauges));
}
