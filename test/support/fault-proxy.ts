import { once } from 'node:events';
import { connect, createServer, type AddressInfo, type Socket } from 'node:net';

const LOOPBACK = '127.0.0.1';

export type Direction = 'toBroker' | 'toClient';

/** One client's connection through the proxy. */
export class ProxiedConnection {
  /** Bytes passed on so far. */
  readonly bytes: Record<Direction, number> = { toBroker: 0, toClient: 0 };
  private readonly cutAt: Record<Direction, number> = { toBroker: Infinity, toClient: Infinity };
  private silent = false;
  /** What the client has sent since `ration()`, and the broker hasn't got yet. */
  private rationed: Buffer[] | undefined;

  constructor(
    private readonly client: Socket,
    private readonly broker: Socket,
  ) {
    this.forward(client, broker, 'toBroker');
    this.forward(broker, client, 'toClient');
  }

  /** Whether the client's socket is still there. */
  get open(): boolean {
    return !this.client.destroyed;
  }

  cut(): void {
    this.client.destroy();
    this.broker.destroy();
  }

  /** Passes exactly that many more bytes in one direction, then cuts. */
  cutAfter(bytes: number, direction: Direction): void {
    this.cutAt[direction] = this.bytes[direction] + bytes;
  }

  /** From now on all is dropped both ways, and neither side learns of the other's close. */
  silence(): void {
    this.silent = true;
  }

  /** A slow uplink: from now on the client's bytes are taken at once, and reach the broker only through `pass`. */
  ration(): void {
    this.rationed ??= [];
  }

  get rationedBytes(): number {
    return (this.rationed ?? []).reduce((sum, chunk) => sum + chunk.length, 0);
  }

  /** `Infinity` ends the rationing. */
  pass(bytes: number): void {
    const held = Buffer.concat(this.rationed ?? []);
    this.rationed = bytes === Infinity ? undefined : [held.subarray(bytes)];
    this.broker.write(held.subarray(0, bytes));
  }

  /** Bytes that the broker never sent. They land between frames only while the connection is idle. */
  sendToClient(bytes: Uint8Array): void {
    this.client.write(bytes);
  }

  private forward(from: Socket, to: Socket, direction: Direction): void {
    from.setNoDelay(true);
    from.on('error', () => undefined);
    from.on('close', () => {
      if (!this.silent) to.resume().destroySoon();
    });
    to.on('drain', () => from.resume());
    from.on('data', (chunk: Buffer) => {
      if (this.silent || !to.writable) return;
      if (this.rationed && direction === 'toBroker') return void this.rationed.push(chunk);
      const part = chunk.subarray(0, this.cutAt[direction] - this.bytes[direction]);
      this.bytes[direction] += part.length;
      if (!to.write(part)) from.pause();
      if (this.bytes[direction] === this.cutAt[direction]) from.destroy();
    });
  }
}

/** A TCP proxy on loopback that breaks connections on demand. */
export class FaultProxy {
  /** Every connection let through so far, oldest first. */
  readonly connections: ProxiedConnection[] = [];
  /** How many connections were turned away. */
  refused = 0;
  private mode: 'accept' | 'refuse' | 'silent' = 'accept';
  private readonly server = createServer((client) => this.admit(client));

  private constructor(private readonly target: URL) {}

  static async start(targetUrl: string): Promise<FaultProxy> {
    const proxy = new FaultProxy(new URL(targetUrl));
    await once(proxy.server.listen(0, LOOPBACK), 'listening');
    return proxy;
  }

  get port(): number {
    return (this.server.address() as AddressInfo).port;
  }

  /** The target's URL, credentials and vhost included, with the proxy's address. */
  get url(): string {
    const url = new URL(this.target);
    url.host = `${LOOPBACK}:${this.port}`;
    return url.href;
  }

  get openConnections(): ProxiedConnection[] {
    return this.connections.filter((connection) => connection.open);
  }

  cut(): void {
    for (const connection of this.connections) connection.cut();
  }

  /** Each open connection is cut once it has passed that many more bytes. */
  cutAfter(bytes: number, direction: Direction): void {
    for (const connection of this.openConnections) connection.cutAfter(bytes, direction);
  }

  /** Silences the open connections for good, and new ones until `accept()`. */
  silence(): void {
    this.mode = 'silent';
    for (const connection of this.connections) connection.silence();
  }

  /** Resets new connections until `accept()`. Open ones are left alone. */
  refuse(): void {
    this.mode = 'refuse';
  }

  accept(): void {
    this.mode = 'accept';
  }

  async close(): Promise<void> {
    const closed = new Promise((resolve) => this.server.close(resolve));
    this.cut();
    await closed;
  }

  private admit(client: Socket): void {
    if (this.mode === 'refuse') {
      this.refused++;
      client.on('error', () => undefined).resetAndDestroy();
      return;
    }
    const { hostname, port, protocol } = this.target;
    const broker = connect(Number(port) || (protocol === 'amqps:' ? 5671 : 5672), hostname.replace(/^\[|\]$/g, ''));
    const connection = new ProxiedConnection(client, broker);
    if (this.mode === 'silent') connection.silence();
    this.connections.push(connection);
  }
}
