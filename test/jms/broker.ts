/** The JMS broker that `npm run test:brokers` has started for this run. */
import { adminOf } from '../../scripts/java/admin.mjs';
import { until } from '../support/wait.js';
import { JMS_BROKERS } from './brokers.mjs';

const { TEST_BROKER = '', BROKER_ADMIN_URL } = process.env;
if (!(TEST_BROKER in JMS_BROKERS)) throw new Error('Run these tests with "npm run test:brokers".');

export const broker = JMS_BROKERS[TEST_BROKER];
export const isArtemis = TEST_BROKER === 'artemis';
export const itOnArtemis = isArtemis ? it : it.skip;
export const itOnClassic = isArtemis ? it.skip : it;
export const admin = adminOf(BROKER_ADMIN_URL);

/** Waits until the broker counts that many messages in the queue, with those that consumers hold. */
export async function holds(queue: string, messages: number): Promise<void> {
  await until(async () => (await admin.findQueue(queue))?.messages === messages, `${messages} messages in ${queue}`);
}
