import { generateKeyPairSync, sign } from 'node:crypto';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { BrokerFeature } from './private-broker.js';
import { temporaryFolder } from './temporary-folder.js';

const AUDIENCE = 'rabbitmq';
const KEY_ID = 'test-key';
const ALL_PERMISSIONS = ['configure', 'read', 'write'].map((permission) => `${AUDIENCE}.${permission}:*/*`);

/** Signs OAuth2 tokens with a fresh key. Create it in a `describe` body or at the top of a file. */
export class TokenIssuer {
  private readonly keys = generateKeyPairSync('rsa', { modulusLength: 2048 });
  private readonly publicKeyFile = join(temporaryFolder(), 'public.pem');

  constructor() {
    writeFileSync(this.publicKeyFile, this.keys.publicKey.export({ type: 'spki', format: 'pem' }));
  }

  /** A token to use as the password. Its expiry is rounded up to a whole second. */
  issue({ subject = 'service', lifetimeMs = 3_600_000, scopes = ALL_PERMISSIONS } = {}) {
    const exp = Math.ceil((Date.now() + lifetimeMs) / 1000);
    const signed = [
      { alg: 'RS256', typ: 'JWT', kid: KEY_ID },
      { aud: AUDIENCE, sub: subject, scope: scopes, exp },
    ]
      .map((part) => Buffer.from(JSON.stringify(part)).toString('base64url'))
      .join('.');
    const signature = sign('sha256', Buffer.from(signed), this.keys.privateKey).toString('base64url');
    return { token: `${signed}.${signature}`, expiresAt: new Date(exp * 1000) };
  }

  /** Makes a broker accept these tokens, beside its own users. */
  get feature(): BrokerFeature {
    return {
      plugins: ['rabbitmq_auth_backend_oauth2'],
      config: [
        'auth_backends.1 = internal',
        'auth_backends.2 = rabbit_auth_backend_oauth2',
        `auth_oauth2.resource_server_id = ${AUDIENCE}`,
        `auth_oauth2.default_key = ${KEY_ID}`,
        `auth_oauth2.signing_keys.${KEY_ID} = ${this.publicKeyFile}`,
        'auth_oauth2.algorithms.1 = RS256',
      ],
    };
  }
}
