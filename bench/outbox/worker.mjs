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
const value = await lanes[lane].run(contenders[name], { ...job, pool, channel }, name);
process.send({ value, peakMiB: process.resourceUsage().maxRSS / 1024 }, () => process.exit(0));
