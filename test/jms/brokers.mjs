/** The brokers of `npm run test:brokers`, by the name that `TEST_BROKER` gives. */
import { fileURLToPath } from 'node:url';
import { ARTEMIS, ARTEMIS_VERSION, startArtemis } from '../../scripts/java/artemis.mjs';
import { CLASSIC, CLASSIC_VERSION, startClassic } from '../../scripts/java/classic.mjs';

/** Artemis creates whatever a client names, but for these, which the tests need to be missing. */
const NEVER_CREATED = ['autoCreateQueues', 'autoCreateAddresses'].map(
  (setting) => `addressSettings."test.missing.#".${setting}=false`,
);

export const JMS_BROKERS = {
  artemis: {
    title: `Artemis ${ARTEMIS_VERSION}`,
    program: ARTEMIS,
    deadLetterQueue: 'DLQ',
    start: () => startArtemis({ properties: NEVER_CREATED }),
  },
  classic: {
    title: `Classic ${CLASSIC_VERSION}`,
    program: CLASSIC,
    deadLetterQueue: 'ActiveMQ.DLQ',
    start: () => startClassic(),
  },
};

export const JMS_PEER = {
  main: 'JmsPeer',
  sources: [fileURLToPath(new URL('JmsPeer.java', import.meta.url))],
  libraries: ['org.apache.qpid:qpid-jms-client:2.7.0', 'org.slf4j:slf4j-simple:2.0.18'],
};
