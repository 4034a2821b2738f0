/**
 * An AMQP 0-9-1 peer on loopback that stands in for a broker which the tests can't start. It routes and stores nothing:
 * it agrees to every method, unless the test has scripted another answer.
 */
import { once } from 'node:events';
import { type AddressInfo, createServer, type Socket } from 'node:net';
import { readProperties, writeContentHeader } from '../../libs/amqp091/codec/properties.js';
import { frame, method, recordingParser, written } from '../client/frames.js';
import { until } from '../support/wait.js';

const NESTING = 64;
const CONTENT_HEADER_PREFIX = 12;

/** A method that the client sent, and the ways to answer on its channel. A publish also has `properties`, `body` and `tag`. */
export interface Heard {
  readonly [field: string]: any;
  reply(name: string, args?: object): void;
  /** As `reply`, for a method that carries a message. */
  replyWith(name: string, args: object, payload: unknown, headers?: object): void;
  refuse(replyCode: number, replyText: string): void;
  closeConnection(replyCode: number, replyText: string): void;
  /** What happens without a script. */
  agree(): void;
}

export class ScriptedBroker {
  readonly #heard: Heard[] = [];
  readonly #scripts = new Map<string, (heard: Heard) => unknown>();
  readonly #sockets: Socket[] = [];
  readonly #server = createServer((socket) => this.#serve(socket));

  constructor(private readonly identity: { product: string; version: string }) {}

  get url(): string {
    return `amqp://127.0.0.1:${(this.#server.address() as AddressInfo).port}`;
  }

  async listen(): Promise<void> {
    await once(this.#server.listen(0, '127.0.0.1'), 'listening');
  }

  async close(): Promise<void> {
    for (const socket of this.#sockets) socket.destroy();
    await new Promise((resolve) => this.#server.close(resolve));
  }

  on(name: string, script: (heard: Heard) => unknown): void {
    this.#scripts.set(name, script);
  }

  heard(name: string): Heard[] {
    return this.#heard.filter((heard) => heard.name === name);
  }

  /** Waits until `name` has come `count` times. */
  hears(name: string, count = 1): Promise<Heard[]> {
    return until(() => this.heard(name).length >= count && this.heard(name), `${count} of ${name}`);
  }

  #serve(socket: Socket): void {
    this.#sockets.push(socket.setNoDelay(true).on('error', () => undefined));
    const { parser, frames } = recordingParser();
    const published = new Map<number, number>();
    let greetingLeft = 'AMQP0091'.length;
    let publish;
    socket.write(
      method(0, 'connection.start', { mechanisms: Buffer.from('PLAIN'), serverProperties: { ...this.identity } }),
    );
    socket.on('data', (bytes: Buffer) => {
      const skipped = Math.min(greetingLeft, bytes.length);
      greetingLeft -= skipped;
      parser.push(bytes, skipped, bytes.length);
      for (const next of frames.splice(0)) {
        // A channel's number can be used again, and its tags then start afresh.
        if (next.name === 'channel.open') published.delete(next.channel);
        if (next.name === 'basic.publish') {
          published.set(next.channel, (published.get(next.channel) ?? 0) + 1);
          publish = { ...next, tag: published.get(next.channel), body: '' };
        } else if (next.name === 'header') {
          publish.properties = readProperties(next.bytes.subarray(CONTENT_HEADER_PREFIX), NESTING).properties;
          if (next.bytes.readBigUInt64BE(4) === 0n) this.#hear(socket, publish);
        } else {
          this.#hear(socket, next.name === 'body' ? { ...publish, body: next.bytes.toString() } : next);
        }
      }
    });
  }

  #hear(socket: Socket, fields): void {
    const { channel } = fields;
    const heard: Heard = {
      ...fields,
      reply: (name, args) => void socket.write(method(channel, name as any, args)),
      replyWith(name, args, payload, headers) {
        const body = Buffer.from(JSON.stringify(payload));
        heard.reply(name, args);
        socket.write(written((writer) => writeContentHeader(writer, channel, body.length, { headers }, NESTING)));
        socket.write(frame(3, channel, body));
      },
      refuse: (replyCode, replyText) => heard.reply('channel.close', { replyCode, replyText }),
      closeConnection: (replyCode, replyText) => socket.write(method(0, 'connection.close', { replyCode, replyText })),
      agree: () => agree(heard),
    };
    this.#heard.push(heard);
    (this.#scripts.get(heard.name) ?? agree)(heard);
  }
}

/** A consumer's tag is its queue's name. */
function agree({ name, queue, tag, consumerTag, reply }: Heard): void {
  if (name === 'connection.start-ok') reply('connection.tune', { channelMax: 2048, frameMax: 131_072 });
  else if (name === 'basic.publish') reply('basic.ack', { deliveryTag: tag });
  else if (name === 'basic.get') reply('basic.get-empty');
  else if (!/-ok$|^basic\.(ack|nack|reject)$/.test(name))
    reply(`${name}-ok`, { queue, consumerTag: consumerTag || queue });
}

/** Sends a message to the consumer that `consume` started, as if published straight to its queue. */
export function deliver(consume: Heard, deliveryTag: number, payload: unknown, headers?: object, redelivered = false) {
  const { queue } = consume;
  consume.replyWith(
    'basic.deliver',
    { consumerTag: queue, deliveryTag, redelivered, routingKey: queue },
    payload,
    headers,
  );
}

/** Call it in a `describe` body. Each test gets a broker of its own. */
export function useScriptedBroker(product: string, version: string): () => ScriptedBroker {
  const brokers: ScriptedBroker[] = [];
  beforeEach(() => {
    brokers.unshift(new ScriptedBroker({ product, version }));
    return brokers[0].listen();
  });
  // The apps are closed after each test, and need their broker for that.
  afterAll(() => Promise.all(brokers.map((broker) => broker.close())));
  return () => brokers[0];
}
