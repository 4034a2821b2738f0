import { randomUUID } from 'node:crypto';
import { inspect } from 'node:util';
import { manage } from '../support/management.js';
import type { PrivateBroker } from '../support/private-broker.js';

/** Every password here starts with it, and so does every JSON web token with the other. */
const SECRETS = /s3cret|eyJ|PRIVATE KEY/;

export class Scene {
  broker!: PrivateBroker;
  /** RabbitMQ has the ANONYMOUS mechanism from 4.0. */
  readonly hasAnonymous = !process.env.RABBITMQ_VERSION?.startsWith('3.');

  /** Makes a user, and resolves with the options that log in as it. */
  async user(permissions = {}, username = `user-${randomUUID()}`) {
    const password = `s3cret-${randomUUID()}`;
    await manage(this.broker, 'PUT', `users/${username}`, { password, tags: '' });
    await manage(this.broker, 'PUT', `permissions/%2F/${username}`, {
      configure: '.*',
      write: '.*',
      read: '.*',
      ...permissions,
    });
    return { url: this.broker.url, username, password };
  }
}

export function name(prefix: string): string {
  return `${prefix}.${randomUUID().slice(0, 8)}`;
}

/** Looks as deep as a logger would, causes and hidden properties included. */
export function expectNoSecret(...outputs: unknown[]): void {
  expect(inspect(outputs, { depth: Infinity, showHidden: true, maxStringLength: null })).not.toMatch(SECRETS);
}
