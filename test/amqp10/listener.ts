/** A small generic broker on rhea, in this process. Every address is a queue, and exists only if a test made it. */
import { once } from 'node:events';
import type { AddressInfo, Socket } from 'node:net';
import rhea, { type Message, type Sender } from 'rhea';

export class Listener {
  url = '';
  readonly queues = new Map<string, Message[]>();
  /** What became of each delivery, in order. */
  readonly outcomes: string[] = [];
  /** As the client sent them. */
  readonly opens: any[] = [];
  readonly attaches: any[] = [];
  readonly detaches: any[] = [];
  /** Whether its attach echoes filters and durability. */
  obliging = true;
  /** What it says to a link to an address that it lacks. */
  refusal = 'amqp:not-found';

  readonly #container = rhea.create_container();
  readonly #consumers = new Map<Sender, string>();
  readonly #sockets = new Set<Socket>();
  #server: any;

  async start(moreMechanisms = {}): Promise<void> {
    const container = this.#container;
    Object.assign(container.sasl_server_mechanisms, moreMechanisms);
    container.sasl_server_mechanisms.enable_anonymous();
    container.sasl_server_mechanisms.enable_plain((_user, password) => password === 'guest');
    container.on('connection_open', ({ connection }) => this.opens.push(connection.remote.open));
    container.on(
      'receiver_open',
      ({ receiver }) => this.#admit(receiver, receiver.target.address) && receiver.set_target(receiver.target),
    );
    container.on('sender_open', ({ sender }) => this.#onConsumer(sender));
    container.on('message', ({ receiver, message }) => this.put(receiver.target.address, message));
    container.on('sendable', () => this.#deliver());
    container.on('sender_close', ({ sender }) => {
      this.#consumers.delete(sender);
      this.detaches.push(sender.remote.detach);
    });
    for (const outcome of ['accepted', 'released', 'rejected'])
      container.on(outcome, () => this.outcomes.push(outcome));
    for (const event of ['disconnected', 'error']) container.on(event, () => undefined);

    this.#server = container.listen({ host: '127.0.0.1', port: 0, max_frame_size: 4096, tcp_no_delay: true } as any);
    this.#server.on('connection', (socket: Socket) => this.#sockets.add(socket.setNoDelay()));
    await once(this.#server, 'listening');
    this.url = `amqp://127.0.0.1:${(this.#server.address() as AddressInfo).port}`;
  }

  create(...addresses: string[]): void {
    for (const address of addresses) this.queues.set(address, []);
  }

  put(address: string, message: Message): void {
    this.queues.get(address)!.push(message);
    this.#deliver();
  }

  cut(): void {
    this.#consumers.clear();
    for (const socket of this.#sockets) socket.destroy(new Error('cut'));
  }

  async close(): Promise<void> {
    this.cut();
    await once(this.#server.close(), 'close');
  }

  #admit(link: any, address: string): boolean {
    this.attaches.push(link.remote.attach);
    if (!this.queues.has(address)) link.close({ condition: this.refusal, description: `no node ${address}` });
    return this.queues.has(address);
  }

  #onConsumer(sender: Sender): void {
    const { dynamic, filter, durable } = sender.source;
    const address = dynamic ? `temporary-${this.queues.size}` : sender.source.address;
    if (dynamic) this.create(address);
    if (!this.#admit(sender, address)) return;
    sender.set_source({ address, ...(this.obliging && { filter, durable }) });
    this.#consumers.set(sender, address);
  }

  /** rhea counts a link's credit down only when it writes, a turn later, and holds back what goes beyond it. */
  #deliver(): void {
    for (const [sender, address] of this.#consumers) {
      const queue = this.queues.get(address)!;
      while (queue.length > 0 && sender.sendable()) sender.send(queue.shift()!);
    }
  }
}
