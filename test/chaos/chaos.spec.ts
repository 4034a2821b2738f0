/** One file, so that the scenarios share a broker and a report. `-t` chooses among them, `CHAOS_SEED` repeats a run. */
import { seed } from './harness/random.js';
import { printReport } from './harness/report.js';
import { brokerVersion, closeBroker } from './harness/stage.js';
import './scenarios/network.js';
import './scenarios/broker.js';
import './scenarios/process.js';
import './scenarios/messages.js';
import './scenarios/hand-backs.js';
import './scenarios/outages.js';
import './scenarios/pace.js';
import './scenarios/tenants.js';
import './scenarios/closing.js';
import './scenarios/delays.js';
import './scenarios/operating.js';
import './scenarios/cluster.js';

beforeAll(() => void process.stdout.write(`CHAOS_SEED=${seed}\n`));

afterAll(async () => {
  printReport(brokerVersion());
  await closeBroker();
});
