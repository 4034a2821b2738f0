import type { AmqpError } from '../../core/errors.js';
import type { MessageProperties } from '../../core/message.js';
import type { Transformer } from '../options/body-options.js';
import type { PublishOptions } from '../options/publish-options.js';
import type { Contract } from './contract.js';
import type { IncomingMessage } from './handler-call.js';

export interface Address {
  /** The empty string sends straight to the queue that `routingKey` names. */
  readonly exchange: string;
  readonly routingKey: string;
}

/** Called exactly once: when a publish or a reply is confirmed, when a request has its last reply, or with the failure. */
export type Done = (error: AmqpError | undefined) => void;

/** One step on a message's way out. It passes the message on, or throws before doing so, which fails the send. */
export type Send = (message: OutgoingMessage, done: Done) => void;

/** Keeps a message back. Meanwhile it has its place in the publish buffer, and its deadline runs. */
export interface Hold {
  /** What the message waits for, as errors name it: "its schema". */
  readonly by: string;
  /** Rejects with an `AmqpError` if the message must not be sent. */
  readonly released: Promise<void>;
}

/** Gets a request's replies (one, unless it asked for a stream) and then the end, or an error. */
export interface ReplyObserver {
  next(value: unknown): void;
  complete(): void;
  error(error: AmqpError): void;
}

/** A publish, a request or a reply on its way through the extensions, which may change it in place. */
export class OutgoingMessage implements Address {
  /** Set if it is sent by a contract. */
  contract: Contract | undefined;
  hold: Hold | undefined;
  /** Set on a request. */
  replies: ReplyObserver | undefined;
  /** Set on a reply: the request that it answers. */
  request: IncomingMessage | undefined;
  /** Set by `MessageFactory.encode`. */
  body: Uint8Array | string | undefined;
  /** What its headers count for in the publish buffer. Set with `body`. */
  headerBytes = 0;

  constructor(
    readonly kind: 'send' | 'request' | 'reply',
    readonly exchange: string,
    readonly routingKey: string,
    public payload: unknown,
    /** Checked, and laid over the defaults. */
    public options: PublishOptions,
    readonly properties: MessageProperties,
    readonly transformer: Transformer | undefined,
    /** The step after the last extension. */
    readonly transmit: Send,
  ) {}
}

/** How errors name an address. */
export function destinationOf({ exchange, routingKey }: Address): string {
  return exchange === '' ? `queue '${routingKey}'` : `exchange '${exchange}' with key '${routingKey}'`;
}
