/** A private ActiveMQ Artemis: a free loopback port, throwaway data, and the user `guest` with the password `guest`. */
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { freePort, LOOPBACK } from '../broker/ports.mjs';
import { Sandbox } from '../broker/sandbox.mjs';
import { JAVA_SOURCES, javaProgram } from './index.mjs';
import { JavaBroker } from './server.mjs';

export const ARTEMIS_VERSION = '2.57.0';

export const ARTEMIS = {
  main: 'Artemis',
  sources: ['Artemis.java', 'Admin.java'].map((file) => join(JAVA_SOURCES, file)),
  libraries: [
    `org.apache.artemis:artemis-server:${ARTEMIS_VERSION}`,
    `org.apache.artemis:artemis-amqp-protocol:${ARTEMIS_VERSION}`,
    'org.slf4j:slf4j-simple:2.0.18',
  ],
};

/** As `artemis create` sets a broker up, but for the disk check, which would stop the tests on a nearly full disk. */
const BASE_PROPERTIES = [
  'maxDiskUsage=-1',
  'journalType=NIO',
  'journalFileSize=2097152',
  'JMXManagementEnabled=false',
  'addressSettings.#.autoDeleteQueues=false',
  'addressSettings.#.autoDeleteAddresses=false',
  'addressSettings.#.deadLetterAddress=DLQ',
  'addressConfigurations.DLQ.routingTypes=ANYCAST',
  'addressConfigurations.DLQ.queueConfigs.DLQ.address=DLQ',
  'addressConfigurations.DLQ.queueConfigs.DLQ.routingType=ANYCAST',
];

/**
 * Resolves with a running `JavaBroker`. Its one port takes AMQP 1.0 both plain (`url`) and over WebSocket
 * (`webSocketUrl`). `properties` are lines of broker.properties, or a function from the ports to such lines; `ports`
 * names further ports to find; `jvm` replaces the JVM's flags.
 */
export async function startArtemis({ properties = [], ports: portNames = [], jvm } = {}) {
  const program = await javaProgram({ ...ARTEMIS, jvm });
  const ports = {};
  for (const use of ['amqp', 'admin', ...portNames]) ports[use] = await freePort();
  const sandbox = new Sandbox();
  try {
    const file = join(sandbox.folder, 'broker.properties');
    const extra = typeof properties === 'function' ? properties(ports) : properties;
    writeFileSync(file, `${[...BASE_PROPERTIES, ...extra].join('\n')}\n`);
    const acceptor = `tcp://${LOOPBACK}:${ports.amqp}?protocols=AMQP`;
    const args = ['-Dorg.slf4j.simpleLogger.defaultLogLevel=warn', ...program, acceptor, file, String(ports.admin)];
    const broker = new JavaBroker({ sandbox, name: 'Artemis', ports, args });
    await broker.start();
    return Object.assign(broker, { webSocketUrl: broker.url.replace('amqp:', 'ws:') });
  } catch (error) {
    await sandbox.close();
    throw error;
  }
}
