/** A session with no socket and no clock, for what a real broker won't do on demand. */
import type { Args } from '../../libs/amqp091/codec/method-table.js';
import type { ProtocolChannel } from '../../libs/amqp091/protocol/channel.js';
import type { Received } from '../../libs/amqp091/protocol/received.js';
import { Session, type SessionOptions } from '../../libs/amqp091/protocol/session.js';
import type { ConnectionSettings } from '../../libs/core/connect-options.js';
import { resolveConnectOptions } from '../../libs/core/connection-settings.js';
import { ByteWriter } from '../../libs/wire/byte-writer.js';
import type { Transport } from '../../libs/wire/transport.js';
import { content, framesIn, method } from './frames.js';

type Settings = ConnectionSettings & Partial<Pick<SessionOptions, 'onBlocked'>>;

export class Script implements Transport {
  congested = false;
  bufferedBytes = 0;
  bytesRead = 0;
  bytesWritten = 0;
  down = false;
  heartbeatMs: number | undefined;
  readonly deadlines = new Set<() => void>();
  readonly session: Session;
  private readonly out = new ByteWriter();

  constructor({ onBlocked, ...settings }: Settings = {}) {
    const [options] = resolveConnectOptions('amqp://app:s3cret@broker.test/fleet', settings, ['amqp']);
    this.session = new Session(this, options, { timeouts: { callMs: 100, closeMs: 50 }, onBlocked });
    this.session.opened.catch(() => undefined);
    this.out.length = 0;
  }

  static open(settings?: Settings, tuning?: Partial<Args<'connection.tune'>>): Script {
    const script = new Script(settings);
    script.greet();
    script.tune(tuning);
    script.receive(method(0, 'connection.open-ok'));
    script.sent();
    return script;
  }

  greet(mechanisms = 'PLAIN AMQPLAIN EXTERNAL ANONYMOUS', serverProperties = {}): void {
    this.receive(
      method(0, 'connection.start', { versionMinor: 9, mechanisms: Buffer.from(mechanisms), serverProperties }),
    );
  }

  tune(tuning?: Partial<Args<'connection.tune'>>): void {
    this.receive(method(0, 'connection.tune', { channelMax: 2047, frameMax: 131_072, heartbeat: 60, ...tuning }));
  }

  /** As one read, whose buffer is overwritten afterwards. */
  receive(...frames: Buffer[]): void {
    const buffer = Buffer.concat(frames);
    if (!this.down) this.session.onData(buffer, buffer.length);
    buffer.fill(0xaa);
  }

  /** Ends the turn, and gives the frames written since the last call. */
  sent(): any[] {
    this.session.onFlush();
    const frames = framesIn(this.out.written());
    this.out.length = 0;
    return frames;
  }

  sentNames(): string[] {
    return this.sent().map(({ name }) => name);
  }

  expireDeadlines(): void {
    for (const onExpiry of [...this.deadlines]) if (this.deadlines.delete(onExpiry)) onExpiry();
  }

  async channel({ confirm = false } = {}): Promise<ProtocolChannel> {
    const opening = this.session.openChannel();
    this.receive(method(this.sent().at(-1).channel, 'channel.open-ok'));
    const channel = await opening;
    if (confirm) await this.answered(channel.selectConfirms(), method(channel.number, 'confirm.select-ok'));
    return channel;
  }

  /** The consumer's tag is its queue's name. Its deliveries gather in the array. */
  async consume(channel: ProtocolChannel, queue = 'jobs', noAck = false): Promise<Received[]> {
    const deliveries: Received[] = [];
    const consuming = channel.consume({ queue, noAck, onDelivery: (one) => deliveries.push(one), onEnd() {} }, {});
    await this.answered(consuming, method(channel.number, 'basic.consume-ok', { consumerTag: queue }));
    return deliveries;
  }

  private async answered(call: Promise<unknown>, answer: Buffer): Promise<void> {
    this.receive(answer);
    await call;
    this.sent();
  }

  writer = () => this.out;
  commit(): void {}
  requestFlush(): void {}
  startHeartbeats = (ms: number) => void (this.heartbeatMs = ms);
  shutDown = () => void (this.down = true);

  deadline(_ms: number, onExpiry: () => void): () => void {
    this.deadlines.add(onExpiry);
    return () => this.deadlines.delete(onExpiry);
  }
}

/** A whole delivery on channel 1. */
export function deliver(
  deliveryTag: number,
  body: string | Buffer = '',
  properties?: Buffer,
  consumerTag = 'jobs',
): Buffer {
  const envelope = method(1, 'basic.deliver', {
    consumerTag,
    deliveryTag,
    exchange: 'orders',
    routingKey: 'order.paid',
  });
  return Buffer.concat([envelope, content(1, body, properties)]);
}
