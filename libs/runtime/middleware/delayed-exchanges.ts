import { isTypedValue } from '../../core/field-value.js';
import type { ExchangeSpec } from '../../core/topology.js';
import type { Extension } from '../pipeline/extension.js';

/**
 * For the exchanges of RabbitMQ's delayed-message plugin, and LavinMQ's. The plugin routes a delayed message to no queue for
 * now, so it returns a mandatory one that it will still deliver. A message with no delay is routed, and returned, as usual.
 */
export function delayedExchanges(exchangeOf: (name: string) => ExchangeSpec | undefined): Extension {
  function delays(exchange: string): boolean {
    const spec = exchangeOf(exchange);
    return spec?.type === 'x-delayed-message' || spec?.arguments['x-delayed-exchange'] === true;
  }

  return {
    publish: (next) => (message, done) => {
      const delay = message.properties.headers?.['x-delay'];
      if (delay === undefined || message.kind !== 'send' || !isPositive(delay)) return next(message, done);
      if (delays(message.exchange)) message.options = { ...message.options, mandatory: false };
      // With one of these it may go to the ladder first, whose refusal must count.
      if ((message.options.delayMs ?? message.options.deliverAt) !== undefined) return next(message, done);
      // The plan isn't known yet to a publish that is made before the start.
      next(message, (error) => done(error?.code === 'UNROUTABLE' && delays(message.exchange) ? undefined : error));
    },
  };
}

/** The plugin takes any type of number, and digits. */
function isPositive(delay: unknown): boolean {
  return Number(isTypedValue(delay) ? delay.value : delay) > 0;
}
