/** Short ways to make several handlers, and to see what reaches them. */
import { AmqpSubscribe, type AmqpContext, type SubscribeOptions } from 'nestjs-amqp-kit';
import { until } from './wait.js';

/** A provider named `Handlers` with a decorated method for each entry. */
export function handlers(methods: Record<string, [SubscribeOptions, ((payload: any, context: any) => unknown)?]>) {
  class Handlers {}
  for (const [name, [options, run]] of Object.entries(methods)) {
    const descriptor = { value: (payload: unknown, context: AmqpContext) => run?.(payload, context), writable: true };
    Object.defineProperty(Handlers.prototype, name, descriptor);
    AmqpSubscribe(options)(Handlers.prototype, name, descriptor);
  }
  return Handlers;
}

/** Collects values. `add` can be a handler itself; `as(label)` makes one that records the label with each payload. */
export function inbox() {
  const items: any[] = [];
  return {
    items,
    add: (item: unknown) => void items.push(item),
    as: (label: string) => (item: unknown) => void items.push([label, item]),
    /** All items, once there are at least `count`. */
    received: (count: number) => until(() => items.length >= count && items, `${count} items`),
  };
}

export function isUnroutable(publish: PromiseLike<unknown>): PromiseLike<boolean> {
  return publish.then(
    () => false,
    ({ code }) => code === 'UNROUTABLE',
  );
}
