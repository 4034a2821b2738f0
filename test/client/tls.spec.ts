import type { LookupFunction } from 'node:net';
import { connect as connectTcp } from 'node:net';
import { createServer, type TLSSocket } from 'node:tls';
import { inspect } from 'node:util';
import { connect } from 'nestjs-amqp-kit/client';
import { brokerUrl, describeBroker } from '../support/broker.js';
import { CertificateAuthority } from '../support/tls.js';
import { method } from './frames.js';
import { afterTest, failure, listen, open, scene, takeAll, withCode } from './scene.js';

const authority = new CertificateAuthority();
const identity = authority.issue('mq.test', 'DNS:mq.test, DNS:other.test, IP:127.0.0.1');
const ca = authority.root.cert;

/** Every name leads to our own listener. */
const lookup: LookupFunction = (_name, { all }, found) =>
  all ? found(null, [{ address: '127.0.0.1', family: 4 }]) : found(null, '127.0.0.1', 4);

/** Completes an AMQP handshake. `clients` are those that got through TLS. */
async function tlsPeer(options = {}): Promise<{ port: number; clients: TLSSocket[] }> {
  const clients: TLSSocket[] = [];
  const server = createServer({ cert: identity.cert, key: identity.key, ca, ...options }, (socket) => {
    const start = method(0, 'connection.start', { mechanisms: Buffer.from('PLAIN EXTERNAL') });
    const answers = [start, method(0, 'connection.tune'), method(0, 'connection.open-ok')];
    clients.push(socket.on('data', () => socket.write(answers.shift() ?? '')).on('error', () => undefined));
  });
  return { port: (await listen(server)).port, clients };
}

describe('TLS', () => {
  it.each([
    ['mq.test', {}, 'mq.test'],
    ['mq.test.', {}, 'mq.test'],
    ['127.0.0.1', {}, false],
    ['127.0.0.1', { servername: 'other.test' }, 'other.test'],
    ['mq.test', { servername: '' }, false],
  ])('to %s with %j sends the server name %j', async (host, tls, sent) => {
    const { port, clients } = await tlsPeer();
    await open({ tls: { ca, lookup, ...tls } }, `amqps://${host}:${port}`);
    expect(clients.map(({ servername }) => servername)).toEqual([sent]);
  });

  it.each([
    ['an unknown authority', 'mq.test', {}],
    ['a certificate for another host', 'wrong.test', { ca }],
  ])('refuses %s, and says what to set', async (_fault, host, tls) => {
    const { port } = await tlsPeer();
    const error = await failure(connect(`amqps://${host}:${port}`, { tls: { lookup, ...tls } }));
    expect(error).toMatchObject({ ...withCode('CONNECT_FAILED', /not trusted.*tls\.ca/), retryable: false });
  });

  it('skips verification only when told to', async () => {
    expect((await open({}, `amqps://127.0.0.1:${(await tlsPeer()).port}?verify=verify_none`)).open).toBe(true);
  });

  it('presents the client certificate whose files the URL names', async () => {
    const { port, clients } = await tlsPeer({ requestCert: true });
    const { certFile, keyFile } = identity;
    const files = new URLSearchParams({ cacertfile: authority.root.certFile, certfile: certFile, keyfile: keyFile });
    await open({}, `amqps://127.0.0.1:${port}?auth_mechanism=external&${files.toString().replaceAll('+', '%20')}`);
    expect(clients[0].getPeerCertificate().subject.CN).toBe('mq.test');
  });

  it('fails when the peer wants a client certificate and there is none', async () => {
    const { port } = await tlsPeer({ requestCert: true });
    expect(await failure(connect(`amqps://127.0.0.1:${port}`, { tls: { ca } }))).toMatchObject({
      code: 'CONNECT_FAILED',
    });
  });

  it('takes a missing file or a broken key as a fault of the configuration, and shows no key', async () => {
    const url = `amqps://127.0.0.1:${(await tlsPeer()).port}`;
    expect(await failure(connect(`${url}?cacertfile=missing.pem`))).toMatchObject(
      withCode('CONFIG_INVALID', 'missing.pem'),
    );
    const error = await failure(connect(url, { tls: { cert: identity.cert, key: 's3cret' } }));
    expect(error.code).toBe('CONFIG_INVALID');
    expect(inspect(error, { depth: Infinity })).not.toContain('s3cret');
  });

  it('is under the one deadline', async () => {
    const error = await failure(connect(`amqps://127.0.0.1:${(await listen()).port}`, { connectTimeoutMs: 400 }));
    expect(error).toMatchObject(withCode('CONNECT_FAILED', 'while negotiating TLS'));
  });
});

describeBroker('TLS in front of a broker', () => {
  it('carries small and large messages intact on two connections at once', async () => {
    const url = new URL(brokerUrl);
    const broker = { host: url.hostname, port: Number(url.port) || 5672, noDelay: true };
    const terminator = createServer({ cert: identity.cert, key: identity.key }, (client) => {
      const upstream = connectTcp(broker).on('error', () => undefined);
      afterTest(() => upstream.destroy());
      client
        .on('error', () => undefined)
        .pipe(upstream)
        .pipe(client);
    });
    url.protocol = 'amqps:';
    url.host = `127.0.0.1:${(await listen(terminator)).port}`;

    const roundTrips = [1, 2].map(async (seed) => {
      const { channel, queue } = await scene({ url: url.href, client: { tls: { ca } } });
      const bodies = [5, 70_000, 3_000_000, 1].map((size) => Buffer.alloc(size, `${seed}:${size}`));
      await Promise.all(bodies.map((body) => channel.publishConfirmed('', queue, body)));
      return (await takeAll(channel, queue)).map(({ body }, index) => body.equals(bodies[index]));
    });
    expect((await Promise.all(roundTrips)).flat()).toEqual(Array(8).fill(true));
  });
});
