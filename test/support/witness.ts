/** What is really on the broker, as amqplib sees it. */
import amqplib from 'amqplib';
import { brokerUrl } from './broker.js';
import { FaultProxy } from './fault-proxy.js';
import { until } from './wait.js';

/** A message as it is on the wire: the content header's flags and properties, and the body. */
export interface RawMessage {
  properties: Buffer;
  body: Buffer;
}

const HEADER_FRAME = 2;
const CONTENT_HEADER_PREFIX = 12;

function frame(type: number, channel: number, ...parts: Buffer[]): Buffer {
  const head = Buffer.from([type, channel >> 8, channel & 0xff, 0, 0, 0, 0]);
  head.writeUInt32BE(Buffer.concat(parts).length, 3);
  return Buffer.concat([head, ...parts, Buffer.from([0xce])]);
}

export function shortString(text: string): Buffer {
  return Buffer.concat([Buffer.from([Buffer.byteLength(text)]), Buffer.from(text)]);
}

/** Call it in a `describe` body. */
export function useWitness(url = () => brokerUrl) {
  let connection;
  let channel;
  beforeAll(async () => {
    connection = await amqplib.connect(url(), { noDelay: true });
    channel = await connection.createConfirmChannel();
  });
  afterAll(() => connection.close());

  const count = async (queue: string): Promise<number> => (await channel.checkQueue(queue)).messageCount;
  const holds = (queue: string, wanted: number) =>
    until(async () => (await count(queue)) === wanted, `${wanted} messages in ${queue}`);

  return {
    get channel() {
      return channel;
    },
    count,
    holds,

    async exists(queue: string): Promise<boolean> {
      const spare = (await connection.createChannel()).on('error', () => undefined);
      return spare.checkQueue(queue).then(
        () => spare.close().then(() => true),
        (error) => error.code !== 404,
      );
    },

    /** Sends each payload as JSON, and waits for the confirms. */
    async send(exchange: string, routingKey: string, payloads: unknown[], options = {}): Promise<void> {
      for (const payload of payloads)
        channel.publish(exchange, routingKey, Buffer.from(JSON.stringify(payload)), options);
      await channel.waitForConfirms();
    },

    /** Removes the next message, waiting for one if need be. */
    take: (queue: string) => until(() => channel.get(queue, { noAck: true }), `a message in ${queue}`),

    /** Gets the next message, and closes the channel without settling it. */
    async takeAndDie(queue: string): Promise<void> {
      const spare = await connection.createChannel();
      await until(() => spare.get(queue), `a message in ${queue}`);
      await spare.close();
    },

    /** Writes the frames past amqplib's encoder. */
    async sendRaw(exchange: string, routingKey: string, { properties, body }: RawMessage): Promise<void> {
      const spare = await connection.createChannel();
      const prefix = Buffer.alloc(CONTENT_HEADER_PREFIX);
      prefix.writeUInt16BE(60);
      prefix.writeUInt32BE(body.length, 8);
      const method = [
        Buffer.from([0, 60, 0, 40, 0, 0]),
        shortString(exchange),
        shortString(routingKey),
        Buffer.alloc(1),
      ];
      connection.connection.stream.write(
        Buffer.concat([
          frame(1, spare.ch, ...method),
          frame(2, spare.ch, prefix, properties),
          frame(3, spare.ch, body),
        ]),
      );
      await spare.close();
    },

    /** Removes the next message, and reads it past amqplib's decoder. */
    async takeRaw(queue: string): Promise<RawMessage> {
      await until(() => count(queue), `a message in ${queue}`);
      const chunks: Buffer[] = [];
      const record = (chunk: Buffer) => chunks.push(chunk);
      connection.connection.stream.on('data', record);
      const { content } = await channel.get(queue, { noAck: true });
      connection.connection.stream.off('data', record);
      let bytes = Buffer.concat(chunks);
      while (bytes[0] !== HEADER_FRAME) bytes = bytes.subarray(bytes.readUInt32BE(3) + 8);
      return { properties: bytes.subarray(7 + CONTENT_HEADER_PREFIX, 7 + bytes.readUInt32BE(3)), body: content };
    },
  };
}

/** Call it in a `describe` body. Each test gets a proxy of its own in front of the shared broker. */
export function useProxy(): () => FaultProxy {
  const proxies: FaultProxy[] = [];
  beforeEach(async () => void proxies.unshift(await FaultProxy.start(brokerUrl)));
  // The apps are closed after each test, and need their proxy for that.
  afterAll(() => Promise.all(proxies.map((proxy) => proxy.close())));
  return () => proxies[0];
}
