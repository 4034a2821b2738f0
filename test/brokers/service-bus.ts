/** A stand-in for Azure Service Bus, built on rhea from its protocol guide: one queue with locks, `$management` and `$cbs`. */
import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import type { AddressInfo, Socket } from 'node:net';
import rhea, { type Message, type Sender } from 'rhea';

interface Stored {
  readonly message: Message;
  deliveries: number;
  lock?: { token: string; timer: NodeJS.Timeout };
}

export class ServiceBus {
  url = '';
  lockMs = 1_500;
  /** The status with which it answers a renewal of a lock that it still has. */
  renewalStatus = 200;
  /** If set, a link needs one of these tokens to have been put. */
  validTokens: string[] | undefined;
  readonly messages: Stored[] = [];
  readonly completed: unknown[] = [];
  readonly deadLettered: unknown[] = [];
  readonly putTokens: object[] = [];
  expiredLocks = 0;
  renewals = 0;
  connections = 0;

  readonly #container = rhea.create_container();
  readonly #consumers = new Set<Sender>();
  readonly #replyLinks = new Map<string, Sender>();
  readonly #authorized = new Set<object>();
  readonly #sockets = new Set<Socket>();
  #server: any;

  async start(): Promise<void> {
    const container = this.#container;
    container.sasl_server_mechanisms.enable_anonymous();
    container.sasl_server_mechanisms.enable_plain(() => this.validTokens === undefined);
    container.on('connection_open', () => this.connections++);
    container.on('receiver_open', ({ receiver }) => this.#admit(receiver, receiver.target.address));
    container.on('sender_open', ({ sender }) => {
      if (!this.#admit(sender, sender.source.address)) return;
      if (sender.source.address.includes('$')) this.#replyLinks.set(sender.target.address, sender);
      else this.#consumers.add(sender);
    });
    container.on('sender_close', ({ sender }) => this.#consumers.delete(sender));
    container.on('sendable', () => this.#deliver());
    container.on('message', ({ receiver, message, connection }) => {
      const { address } = receiver.target;
      if (address === '$cbs') this.#putToken(message, connection);
      else if (address === 'jobs/$management') this.#renew(message);
      else this.put(message);
    });
    container.on('accepted', ({ delivery }) => this.#settle(delivery, this.completed));
    container.on('rejected', ({ delivery }) => this.#settle(delivery, this.deadLettered));
    container.on('released', ({ delivery }) => this.#settle(delivery));
    for (const event of ['disconnected', 'error']) container.on(event, () => undefined);
    this.#server = container.listen({ host: '127.0.0.1', port: 0 });
    this.#server.on('connection', (socket: Socket) => this.#sockets.add(socket.setNoDelay()));
    await once(this.#server, 'listening');
    this.url = `amqp://127.0.0.1:${(this.#server.address() as AddressInfo).port}`;
  }

  put(message: Message): void {
    this.messages.push({ message, deliveries: 0 });
    this.#deliver();
  }

  async close(): Promise<void> {
    for (const { lock } of this.messages) clearTimeout(lock?.timer);
    for (const socket of this.#sockets) socket.destroy();
    await once(this.#server.close(), 'close');
  }

  #admit(link: any, address: string): boolean {
    const allowed = this.validTokens === undefined || address === '$cbs' || this.#authorized.has(link.connection);
    if (!allowed) link.close({ condition: 'amqp:unauthorized-access', description: 'Claim is empty' });
    else if (link.is_sender()) link.set_source({ address });
    else link.set_target({ address });
    return allowed;
  }

  #deliver(): void {
    for (const stored of this.messages) {
      const consumer = [...this.#consumers].find((sender) => sender.sendable());
      if (stored.lock || consumer === undefined) continue;
      const tag = randomBytes(16);
      this.#lock(stored, guidOf(tag));
      const message_annotations = { 'x-opt-locked-until': new Date(Date.now() + this.lockMs) };
      consumer.send({ ...stored.message, message_annotations, delivery_count: stored.deliveries++ }, tag);
    }
  }

  #lock(stored: Stored, token: string): void {
    clearTimeout(stored.lock?.timer);
    const expire = () => {
      this.expiredLocks++;
      stored.lock = undefined;
      this.#deliver();
    };
    stored.lock = { token, timer: setTimeout(expire, this.lockMs) };
  }

  /** A settlement without its lock is ignored. */
  #settle({ tag }, into?: unknown[]): void {
    const stored = this.messages.find(({ lock }) => lock?.token === guidOf(tag));
    if (stored === undefined) return;
    clearTimeout(stored.lock!.timer);
    stored.lock = undefined;
    into?.push(...this.messages.splice(this.messages.indexOf(stored), 1).map(({ message }) => message.body));
    this.#deliver();
  }

  #renew(request: Message): void {
    const token = request.body['lock-tokens'][0].toString('hex');
    const stored = this.messages.find(({ lock }) => lock?.token === token);
    const isRenewal = request.application_properties!.operation === 'com.microsoft:renew-lock';
    const statusCode = !isRenewal ? 400 : stored ? this.renewalStatus : 410;
    if (statusCode === 200) this.#lock(stored!, token);
    this.renewals++;
    this.#answer(request, { statusCode, statusDescription: statusCode === 200 ? 'OK' : 'No renewal' });
  }

  #putToken(request: Message, connection: object): void {
    const isValid = this.validTokens!.includes(request.body);
    this.putTokens.push({ ...request.application_properties, token: request.body });
    if (isValid) this.#authorized.add(connection);
    const description = isValid ? 'Accepted' : `InvalidSignature: ${request.body}`;
    this.#answer(request, { 'status-code': isValid ? 202 : 401, 'status-description': description });
  }

  #answer({ reply_to, message_id }: Message, application_properties: object): void {
    this.#replyLinks.get(reply_to!)!.send({ correlation_id: message_id, application_properties, body: null });
  }
}

/** As .NET reads 16 bytes. */
function guidOf(tag: Buffer): string {
  const fields = [tag.subarray(0, 4), tag.subarray(4, 6), tag.subarray(6, 8)].map((part) =>
    Buffer.from(part).reverse(),
  );
  return Buffer.concat([...fields, tag.subarray(8)]).toString('hex');
}
