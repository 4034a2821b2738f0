import { deadQueueSpec } from '../../libs/runtime/message/stored-format.js';
import { until } from '../support/wait.js';
import type { Scene, Setting } from './scene.js';

export interface Letter {
  readonly body?: Buffer;
  readonly agoMs?: number;
  /** The stored format's, without their prefix. */
  readonly headers?: Record<string, string>;
}

export const range = (count: number) => Array.from({ length: count }, (_, index) => index);

/** A queue `work` whose dead queue holds the letters, with their places as ids. */
export async function park(scene: Scene, letters: readonly Letter[]) {
  const { url, channel } = await scene.vhost();
  await channel.assertQueue('work');
  await channel.assertQueue('work.dead', { arguments: deadQueueSpec('work', 'quorum').arguments });

  let nextId = 0;
  async function add({ body, agoMs = 0, headers }: Letter) {
    const failedAt = new Date(Date.now() - agoMs).toISOString();
    const record = {
      attempt: 4,
      exchange: 'orders',
      'routing-key': 'order.eu',
      reason: 'failed',
      error: 'boom',
      handler: 'Billing.charge',
      'failed-at': failedAt,
      ...headers,
    };
    channel.sendToQueue('work.dead', body ?? Buffer.from(`{"n":${nextId}}`), {
      messageId: String(nextId++),
      headers: Object.fromEntries(Object.entries(record).map(([name, value]) => [`amqp-kit-${name}`, value])),
    });
    await channel.waitForConfirms();
  }
  await Promise.all(letters.map(add));

  const count = async (queue: string) => (await channel.checkQueue(queue)).messageCount;
  const start = (verb: string, args: string[] = [], setting: Setting = {}) =>
    scene.start(['dead', verb, 'work', ...args], { env: { AMQP_URL: url }, ...setting });
  return {
    url,
    channel,
    add,
    count,
    start,
    dead: (...args: Parameters<typeof start>) => start(...args).ended,
    holds: (queue: string, wanted: number) =>
      until(async () => (await count(queue)) === wanted, `${wanted} messages in ${queue}`),

    /** Empties a queue, and resolves with the ids in its order. */
    async drain(queue: string): Promise<number[]> {
      const ids: number[] = [];
      for (let message; (message = await channel.get(queue, { noAck: true }));)
        ids.push(Number(message.properties.messageId));
      return ids;
    },
  };
}
