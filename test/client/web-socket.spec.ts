import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { Agent, createServer } from 'node:http';
import { connect as connectTcp, type AddressInfo } from 'node:net';
import { inspect } from 'node:util';
import { connect } from 'nestjs-amqp-kit/client';
import { brokerUrl, describeBroker, uniqueName } from '../support/broker.js';
import { CertificateAuthority } from '../support/tls.js';
import { until } from '../support/wait.js';
import { WebSocketBridge, type BridgeOptions } from '../support/web-socket-bridge.js';

const open: { close(): unknown }[] = [];

afterEach(async () => {
  for (const resource of open.splice(0).reverse()) await resource.close();
});

async function closedLater<T extends { close(): unknown }>(opening: Promise<T>): Promise<T> {
  open.push(await opening);
  return opening;
}

const startBridge = (options?: BridgeOptions) => closedLater(WebSocketBridge.start(brokerUrl, options));
const failureOf = (...args: Parameters<typeof connect>) => closedLater(connect(...args)).catch((error) => error);

async function roundTrip(...args: Parameters<typeof connect>) {
  const connection = await closedLater(connect(...args));
  const channel = await connection.channel({ confirm: true });
  const [queue, body] = [uniqueName('ws'), randomBytes(1_000_000)];
  await channel.queueDeclare(queue);
  await channel.publishConfirmed('', queue, body);
  expect((await channel.get(queue))!.body.equals(body)).toBe(true);
  return connection;
}

/** Answers every request with this status. */
async function startHttp(status: number, headers = {}) {
  const server = createServer((_request, response) => response.writeHead(status, headers).end());
  await once(server.listen(0, '127.0.0.1'), 'listening');
  open.push({ close: () => server.close() });
  return `127.0.0.1:${(server.address() as AddressInfo).port}`;
}

describeBroker('connect over WebSocket', () => {
  const authority = new CertificateAuthority();
  const identity = authority.issue('localhost', 'DNS:localhost');

  it('carries a large message, asks for its path, and closes the WebSocket properly', async () => {
    const bridge = await startBridge({ path: '/$servicebus/websocket' });

    await (await roundTrip(bridge.url)).close();

    const [connection] = bridge.connections;
    expect(connection.request.url).toBe('/$servicebus/websocket');
    expect(connection.webSocket.protocol).toBe('amqp');
    expect(connection.request.headers).not.toHaveProperty('authorization');
    expect(await until(() => connection.closeCode, 'the close')).toBe(1000);
  });

  it('takes a relay that chooses no subprotocol', async () => {
    await roundTrip((await startBridge({ handleProtocols: () => false })).url);
  });

  it('takes the vhost from the query', async () => {
    const { origin, username, password } = new URL((await startBridge()).url);

    expect(await failureOf(`${origin}/ws?vhost=no%2Fsuch`, username ? { username, password } : {})).toMatchObject({
      code: 'ACCESS_REFUSED',
      message: expect.stringContaining('no/such'),
    });
  });

  it('gives a gateway its headers, and keeps them out of errors', async () => {
    const bridge = await startBridge({ verifyClient: ({ req }) => req.headers.authorization === 'Bearer right' });

    await roundTrip(bridge.url, { webSocket: { headers: { Authorization: 'Bearer right' } } });
    const refused = await failureOf(bridge.url, { webSocket: { headers: { Authorization: 'Bearer s3cret' } } });
    const invalid = await failureOf(bridge.url, { webSocket: { headers: { Authorization: 's3cret\r\nX: y' } } });

    expect(refused).toMatchObject({ code: 'AUTH_FAILED', message: expect.stringContaining('HTTP 401') });
    expect(invalid).toMatchObject({ code: 'CONFIG_INVALID', message: expect.stringContaining('Authorization') });
    expect(inspect([refused, invalid], { depth: null, showHidden: true })).not.toContain('s3cret');
  });

  it('gets its socket from an agent', async () => {
    const bridge = await startBridge();
    const agent = Object.assign(new Agent(), { createConnection: () => connectTcp(bridge.port, '127.0.0.1') });
    const withoutWebSockets = await startHttp(404);

    await roundTrip(bridge.url.replace(`127.0.0.1:${bridge.port}`, withoutWebSockets), { webSocket: { agent } });

    expect(bridge.connections[0].request.headers.host).toBe(withoutWebSockets);
  });

  it('stops taking messages while the peer does not read, and goes on when it does', async () => {
    const bridge = await startBridge();
    const connection = await closedLater(connect(bridge.url));
    const channel = await connection.channel();
    const { socket } = bridge.connections[0].request;
    const [nowhere, body] = [uniqueName('nowhere'), Buffer.alloc(64 * 1024)];
    const resume = jest.spyOn(socket, 'resume').mockReturnThis();
    socket.pause();

    // The operating system's buffers take a few megabytes first, and each turn gives them the chance.
    let sent = 0;
    for (let isDrained = true; isDrained && sent < 1000;) {
      for (sent++; channel.publish('', nowhere, body) && sent < 1000;) sent++;
      isDrained = false;
      void channel.drained().then(() => (isDrained = true));
      for (let turn = 0; turn < 200 && !isDrained; turn++) await new Promise(setImmediate);
    }

    expect(sent).toBeLessThan(1000);
    resume.mockRestore();
    socket.resume();
    await channel.drained();
    await until(() => socket.bytesRead > sent * body.length, 'all that was sent');
  });

  it('says with which code the peer closed the WebSocket', async () => {
    const bridge = await startBridge();
    const connection = await connect(bridge.url);

    bridge.connections[0].webSocket.close(1001, 'going\naway');

    expect(await connection.closed).toMatchObject({
      code: 'CONNECTION_LOST',
      message: expect.stringContaining('closed the WebSocket with the code 1001 "going\\naway"'),
    });
  });

  it('hangs up on a peer that sends text', async () => {
    const bridge = await startBridge();
    const connection = await connect(bridge.url);

    bridge.connections[0].webSocket.send('CONNECTED');

    expect(await connection.closed).toMatchObject({ message: expect.stringContaining('does not carry AMQP') });
  });

  it.each([
    [404, 'CONNECT_FAILED', /HTTP 404; check the URL's scheme, port and path/],
    [503, 'CONNECT_FAILED', /HTTP 503$/],
    [403, 'AUTH_FAILED', /HTTP 403/],
  ])('explains HTTP %i', async (status, code, message) => {
    const error = await failureOf(`ws://${await startHttp(status)}/ws`);

    expect(error).toMatchObject({ code, message: expect.stringMatching(message) });
  });

  it('follows no redirect', async () => {
    const bridge = await startBridge();

    expect((await failureOf(`ws://${await startHttp(302, { location: bridge.url })}`)).message).toContain('HTTP 302');
    expect(bridge.connections).toEqual([]);
  });

  it('gives up at its deadline on a server that never answers the request', async () => {
    let request;
    const bridge = await startBridge({ verifyClient: ({ req }, _answer) => void (request = req) });

    const error = await failureOf(bridge.url, { connectTimeoutMs: 1000 });

    expect(error.message).toContain('no answer within 1000 ms while asking for the WebSocket');
    await until(() => request.socket.resume().readableEnded, 'the client to let go');
    request.socket.destroy();
  });

  it('suggests ws:// for an HTTP port', async () => {
    expect((await failureOf(`amqp://${await startHttp(200)}`)).message).toContain('ws://');
  });

  describe('with TLS', () => {
    it('trusts the given authority, and shows a client certificate', async () => {
      const bridge = await startBridge({ tls: { ...identity, ca: authority.root.cert, requestCert: true } });
      const { certFile, keyFile } = authority.issue('billing');
      const url = `${bridge.url}${bridge.url.includes('?') ? '&' : '?'}certfile=${certFile}&keyfile=${keyFile}`;

      await roundTrip(url, { tls: { ca: authority.root.cert } });

      expect((bridge.connections[0].request.socket as any).getPeerCertificate().subject.CN).toBe('billing');
    });

    it('refuses an unknown authority and a wrong name for good', async () => {
      const { url } = await startBridge({ tls: identity });
      const untrusted = { retryable: false, message: expect.stringContaining('its certificate is not trusted') };

      expect(await failureOf(url)).toMatchObject(untrusted);
      const wrongName = url.replace('localhost', '127.0.0.1');
      expect(await failureOf(wrongName, { tls: { ca: authority.root.cert } })).toMatchObject(untrusted);
    });
  });
});
