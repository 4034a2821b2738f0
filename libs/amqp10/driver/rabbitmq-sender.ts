import type { OutcomeSink, SenderOptions } from '../../core/driver.js';
import { AmqpError } from '../../core/errors.js';
import type { OutboundMessage } from '../../core/message.js';
import { escapeSegment, queueAddress } from '../codec/conventions.js';
import { RABBITMQ, type Route } from '../codec/message.js';
import { SenderLink } from '../protocol/sender-link.js';
import type { Session } from '../protocol/session.js';
import { exchangeAddress } from './rabbitmq-topology.js';
import { LinkSender } from './sending.js';

const MAX_KEY_BYTES = 255;
/** No address has the empty name, and no queue has this one, so it too makes a message unroutable. */
const NO_QUEUE = '\n';
const MAX_CACHED_ROUTES = 1024;

/** A link's address holds one routing key, so this link has none, and each message brings its own in `to`. */
export class RabbitMqSender extends LinkSender {
  readonly #exchange: string;
  readonly #routes = new Map<string, Route>();

  constructor(session: Session, { exchange }: SenderOptions, onChange: () => void) {
    super(
      new SenderLink(session, {
        attachment: { target: { kind: 'target' } },
        conventions: RABBITMQ,
        onChange,
      }),
    );
    this.#exchange = exchange;
  }

  send(routingKey: string, message: OutboundMessage, sink: OutcomeSink): void {
    this.link.send(message, this.#routes.get(routingKey) ?? this.#route(routingKey), sink);
  }

  #route(key: string): Route {
    if (typeof key !== 'string' || Buffer.byteLength(key) > MAX_KEY_BYTES) {
      const problem = `routingKey must be a string of at most ${MAX_KEY_BYTES} bytes`;
      throw new AmqpError('INVALID_MESSAGE', `Cannot publish the message: ${problem}`);
    }
    const keySegment = key === '' ? '' : `/${escapeSegment(key)}`;
    const route = {
      to: Buffer.from(
        this.#exchange === '' ? queueAddress(key || NO_QUEUE) : exchangeAddress(this.#exchange) + keySegment,
      ),
    };
    if (this.#routes.size === MAX_CACHED_ROUTES) this.#routes.clear();
    this.#routes.set(key, route);
    return route;
  }
}
