import { once } from 'node:events';
import { createServer, type IncomingMessage, type Server } from 'node:http';
import { createServer as createSecureServer } from 'node:https';
import { connect, type AddressInfo } from 'node:net';
import { createWebSocketStream, WebSocketServer, type ServerOptions, type WebSocket } from 'ws';

export interface BridgeOptions extends Pick<ServerOptions, 'path' | 'handleProtocols' | 'verifyClient' | 'maxPayload'> {
  /** Makes it `wss://localhost`. */
  tls?: { cert: string; key: string; ca?: string; requestCert?: boolean };
  /** Closes a connection that starts with AMQP 0-9-1, as a listener for 1.0 alone does. */
  only10?: boolean;
}

const SASL_HEADER = Buffer.from('AMQP\x03\x01\x00\x00');

/** A WebSocket listener on loopback in front of a broker's TCP port. Like Artemis, it takes messages of up to 64 KiB. */
export class WebSocketBridge {
  /** Every connection so far, oldest first. */
  readonly connections: { webSocket: WebSocket; request: IncomingMessage; closeCode?: number }[] = [];
  private readonly server: Server;

  private constructor(
    private readonly target: URL,
    private readonly options: BridgeOptions,
  ) {
    const { tls, only10: _only10, ...rest } = options;
    this.server = tls ? createSecureServer(tls) : createServer();
    new WebSocketServer({ maxPayload: 65_536, ...rest, server: this.server }).on('connection', (webSocket, request) =>
      this.admit(webSocket, request),
    );
  }

  static async start(targetUrl: string, options: BridgeOptions = {}): Promise<WebSocketBridge> {
    const bridge = new WebSocketBridge(new URL(targetUrl), options);
    await once(bridge.server.listen(0, '127.0.0.1'), 'listening');
    return bridge;
  }

  get port(): number {
    return (this.server.address() as AddressInfo).port;
  }

  /** With the target's credentials and vhost. */
  get url(): string {
    const { username, password, pathname } = this.target;
    const [scheme, host] = this.options.tls ? ['wss', 'localhost'] : ['ws', '127.0.0.1'];
    const vhost = pathname.length > 1 ? `?vhost=${pathname.slice(1)}` : '';
    return `${scheme}://${username && `${username}:${password}@`}${host}:${this.port}${this.options.path ?? ''}${vhost}`;
  }

  cut(): void {
    for (const { webSocket } of this.connections) webSocket.terminate();
  }

  async close(): Promise<void> {
    const closed = new Promise((resolve) => this.server.close(resolve));
    this.cut();
    await closed;
  }

  private admit(webSocket: WebSocket, request: IncomingMessage): void {
    const connection: (typeof this.connections)[number] = { webSocket, request };
    this.connections.push(connection);
    const broker = connect({ host: this.target.hostname, port: Number(this.target.port) || 5672, noDelay: true });
    webSocket.on('close', (code) => {
      connection.closeCode = code;
      broker.resume().destroySoon();
    });
    webSocket.once('message', (header: Buffer) => {
      if (!this.options.only10 || header.equals(SASL_HEADER)) return;
      webSocket.send(SASL_HEADER);
      webSocket.close();
    });
    const client = createWebSocketStream(webSocket).on('error', () => broker.destroy());
    broker.on('error', () => webSocket.terminate());
    client.pipe(broker).pipe(client);
  }
}
