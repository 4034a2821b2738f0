import type { AmqpContext, IncomingMessage } from '../../runtime/index.js';

/**
 * One message in one transaction. The handler gets a view of it that holds an ack back until the commit, and that settles
 * nothing after a rollback, when the message may be in another transaction already.
 */
export class Participant {
  readonly view: IncomingMessage;
  #state: 'open' | 'committed' | 'rolledBack' = 'open';
  #acked = false;

  constructor(
    readonly message: IncomingMessage,
    transaction: unknown,
  ) {
    const { context } = message;
    const maySettle = () => this.#state === 'committed' || (this.#state === 'open' && !this.#acked);
    const overrides: Partial<AmqpContext> = {
      transaction,
      ack: () => (this.#state === 'committed' ? context.ack() : void (this.#acked = true)),
      retry: (error) => void (maySettle() && context.retry(error)),
      deadLetter: (error) => void (maySettle() && context.deadLetter(error)),
    };
    this.view = overlay(message, { context: overlay(context, overrides) });
  }

  end(state: 'committed' | 'rolledBack'): void {
    this.#state = state;
    if (state === 'committed' && this.#acked) this.message.context.ack();
  }
}

function overlay<T extends object>(target: T, overrides: Partial<T>): T {
  return new Proxy(target, {
    get(_, key) {
      if (Object.hasOwn(overrides, key)) return overrides[key as keyof T];
      const value: unknown = Reflect.get(target, key);
      return typeof value === 'function' && key !== 'constructor' ? (value.bind(target) as unknown) : value;
    },
  });
}
