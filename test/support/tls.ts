import { execFileSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { BrokerFeature, BrokerNode } from './private-broker.js';
import { temporaryFolder } from './temporary-folder.js';

/** A certificate and its key, as PEM text and as files. */
export interface Identity {
  readonly cert: string;
  readonly key: string;
  readonly certFile: string;
  readonly keyFile: string;
}

/** A private certificate authority, made with `openssl`. Create it in a `describe` body or at the top of a file. */
export class CertificateAuthority {
  private readonly folder = temporaryFolder();
  /** `root.cert` is the `ca` that a client trusts. */
  readonly root = this.create('Test CA', ['basicConstraints = critical, CA:TRUE', 'keyUsage = keyCertSign']);

  /** For a server, `altNames` is such as `DNS:localhost`. A client's common name is its user name. */
  issue(commonName: string, altNames?: string): Identity {
    const extensions = ['basicConstraints = CA:FALSE', 'extendedKeyUsage = serverAuth, clientAuth'];
    return this.create(commonName, altNames ? [...extensions, `subjectAltName = ${altNames}`] : extensions, this.root);
  }

  private create(commonName: string, extensions: string[], issuer?: Identity): Identity {
    const base = join(this.folder, randomUUID());
    const [certFile, keyFile, request, extensionFile] = ['crt', 'key', 'csr', 'ext'].map((end) => `${base}.${end}`);
    const signer = issuer
      ? ['-CA', issuer.certFile, '-CAkey', issuer.keyFile, '-CAcreateserial']
      : ['-signkey', keyFile];
    writeFileSync(extensionFile, extensions.join('\n'));
    openssl('req', '-newkey', 'rsa:2048', '-nodes', '-subj', `/CN=${commonName}`, '-keyout', keyFile, '-out', request);
    openssl('x509', '-req', '-sha256', '-in', request, '-extfile', extensionFile, ...signer, '-out', certFile);
    return { cert: readFileSync(certFile, 'utf8'), key: readFileSync(keyFile, 'utf8'), certFile, keyFile };
  }
}

function openssl(...args: string[]): void {
  execFileSync('openssl', args, { stdio: 'pipe', timeout: 30_000 });
}

/**
 * A TLS listener at `tlsUrl(node)`, whose certificate names `localhost` alone, so that `127.0.0.1` is a wrong host.
 * EXTERNAL logs in the user named by a client certificate's common name; that user must exist.
 */
export function tls(authority: CertificateAuthority, { requireClientCertificate = false } = {}): BrokerFeature {
  const server = authority.issue('localhost', 'DNS:localhost');
  return {
    plugins: ['rabbitmq_auth_mechanism_ssl'],
    ports: ['tls'],
    config: (ports) => [
      `listeners.ssl.1 = 127.0.0.1:${ports.tls}`,
      `ssl_options.cacertfile = ${authority.root.certFile}`,
      `ssl_options.certfile = ${server.certFile}`,
      `ssl_options.keyfile = ${server.keyFile}`,
      'ssl_options.verify = verify_peer',
      `ssl_options.fail_if_no_peer_cert = ${requireClientCertificate}`,
      'auth_mechanisms.1 = PLAIN',
      'auth_mechanisms.2 = EXTERNAL',
      'ssl_cert_login_from = common_name',
    ],
  };
}

export function tlsUrl(node: BrokerNode): string {
  return `amqps://localhost:${node.ports.tls}`;
}
