/** One run of one contender in one lane. The figures go to the parent, which also holds the deadline. */
import { connect } from 'amqplib';
import pg from 'pg';
import { contenders } from './contenders.mjs';
import { lanes } from './lanes.mjs';

process.once('disconnect', () => process.exit(1));

const { lane, name, ...job } = JSON.parse(process.argv[2]);
const channel = await (await connect(job.url, { noDelay: true })).createChannel();
await channel.deleteQueue(job.queue);
await channel.assertQueue(job.queue, { arguments: { 'x-queue-type': 'classic' } });
const pool = new pg.Pool({ connectionString: job.databaseUrl });
const figures = await lanes[lane].run(contenders[name], { ...job, pool, channel }, name);
globalThis.gc();
const memory = {
  'peak MiB': process.resourceUsage().maxRSS / 1024,
  'heap MiB': process.memoryUsage().heapUsed / 2 ** 20,
};
process.send({ ...figures, ...memory }, () => process.exit(0));
