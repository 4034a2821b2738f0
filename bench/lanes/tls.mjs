import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { bothWays, SMALL } from './variants.mjs';

export const order = 3;

/** A TLS listener with a self-signed certificate, which every contender verifies. */
export function prepareBroker(folder) {
  const [cert, key] = [join(folder, 'cert.pem'), join(folder, 'key.pem')];
  const request = 'req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -addext subjectAltName=IP:127.0.0.1';
  execFileSync('openssl', [...request.split(' '), '-keyout', key, '-out', cert], { stdio: 'pipe', timeout: 30_000 });
  return {
    ports: ['tls'],
    config: (ports) => [
      `listeners.ssl.1 = 127.0.0.1:${ports.tls}`,
      `ssl_options.cacertfile = ${cert}`,
      `ssl_options.certfile = ${cert}`,
      `ssl_options.keyfile = ${key}`,
      'ssl_options.verify = verify_none',
    ],
  };
}

const address = (broker, folder) => ({
  url: `amqps://guest:guest@127.0.0.1:${broker.ports.tls}`,
  tls: { ca: readFileSync(join(folder, 'cert.pem'), 'utf8') },
});

export const lanes = bothWays('tls', 'TLS', SMALL).map((lane) => ({ ...lane, address }));
