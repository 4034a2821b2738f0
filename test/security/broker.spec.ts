/** One broker serves all of these, since starting it takes longer than they do. */
import { management } from '../support/management.js';
import { TokenIssuer } from '../support/oauth2.js';
import { startBroker } from '../support/private-broker.js';
import { CertificateAuthority, tls } from '../support/tls.js';
import { alarmTests } from './alarms.js';
import { amqp10Tests } from './amqp10.js';
import { loginTests } from './logins.js';
import { permissionTests } from './permissions.js';
import { refusalTests } from './refusals.js';
import { Scene } from './scene.js';
import { tokenTests } from './tokens.js';

const authority = new CertificateAuthority();
const issuer = new TokenIssuer();
const scene = new Scene();

beforeAll(async () => {
  scene.broker = await startBroker(management, tls(authority), issuer.feature, {
    config: [
      'auth_mechanisms.3 = AMQPLAIN',
      ...(scene.hasAnonymous ? ['auth_mechanisms.4 = ANONYMOUS'] : []),
      'deprecated_features.permit.transient_nonexcl_queues = false',
    ],
  });
});
afterAll(() => scene.broker?.close());

describe('logging in', () => loginTests(scene, authority));
describe('OAuth2 tokens', () => tokenTests(scene, issuer));
describe('permissions', () => permissionTests(scene));
describe(`the broker's own rules`, () => refusalTests(scene));
describe('a memory alarm', () => alarmTests(scene));
(process.env.RABBITMQ_VERSION?.startsWith('3.') ? describe.skip : describe)('AMQP 1.0', () =>
  amqp10Tests(scene, authority, issuer),
);
