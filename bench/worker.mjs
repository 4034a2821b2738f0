/** One run of one contender in one lane. The figures go to the parent, which also holds the deadline. */
import { lanes } from './lanes/index.mjs';

process.once('disconnect', () => process.exit(1));

const { lane: name, contender, job } = JSON.parse(process.argv[2]);
const lane = lanes.find((candidate) => candidate.name === name);
const { open } = await lane.contenders[contender].load();
process.send(await lane.workload(open, job), () => process.exit(0));
