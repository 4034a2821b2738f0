/** The command line as a process. One build and one broker serve all of these, since they take longer than the tests. */
import { management } from '../support/management.js';
import { startBroker } from '../support/private-broker.js';
import { STREAMS } from '../support/streams.js';
import { temporaryFolder } from '../support/temporary-folder.js';
import { deadTests } from './dead.js';
import { diffTests } from './diff.js';
import { exportTests } from './exports.js';
import { install } from './install.js';
import { interruptionTests } from './interruptions.js';
import { loadingTests } from './loading.js';
import { moveTests } from './move.js';
import { policyTests } from './policies.js';
import { pruneTests } from './prune.js';
import { Scene } from './scene.js';
import { transferTests } from './transfer.js';
import { usageTests } from './usage.js';

const scene = new Scene();
afterAll(() => scene.close());
const folder = temporaryFolder();

beforeAll(async () => {
  const starting = startBroker(management, STREAMS).then((broker) => (scene.broker = broker));
  scene.installed = await install(folder).finally(() => starting);
});

describe('usage', () => usageTests(scene));
describe('loading a module', () => loadingTests(scene));
describe('topology diff and apply', () => diffTests(scene));
describe('topology diff of policies', () => policyTests(scene));
describe('topology export', () => exportTests(scene));
describe('dead', () => deadTests(scene));
describe('dead export and import', () => transferTests(scene));
describe('status and topology prune', () => pruneTests(scene));
describe('queue move', () => moveTests(scene));
describe('dead, cut short or at length', () => interruptionTests(scene));
