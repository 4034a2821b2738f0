/** A private ActiveMQ Classic: a free loopback port, throwaway data, and the user `guest` with the password `guest`. */
import { join } from 'node:path';
import { freePort, LOOPBACK } from '../broker/ports.mjs';
import { Sandbox } from '../broker/sandbox.mjs';
import { JAVA_SOURCES, javaProgram } from './index.mjs';
import { JavaBroker } from './server.mjs';

export const CLASSIC_VERSION = '6.2.10';

export const CLASSIC = {
  main: 'Classic',
  sources: ['Classic.java', 'Admin.java'].map((file) => join(JAVA_SOURCES, file)),
  libraries: [
    `org.apache.activemq:activemq-amqp:${CLASSIC_VERSION}`,
    `org.apache.activemq:activemq-kahadb-store:${CLASSIC_VERSION}`,
    'org.slf4j:slf4j-simple:2.0.18',
  ],
};

/** Resolves with a running `JavaBroker`. It has the broker's defaults, but for its scheduler, which is on. */
export async function startClassic({ scheduler = true } = {}) {
  const program = await javaProgram(CLASSIC);
  const ports = { amqp: await freePort(), admin: await freePort() };
  const sandbox = new Sandbox();
  try {
    const connector = `amqp://${LOOPBACK}:${ports.amqp}`;
    const own = [connector, String(scheduler), String(ports.admin)];
    const args = ['-Dorg.slf4j.simpleLogger.defaultLogLevel=warn', ...program, ...own];
    const broker = new JavaBroker({ sandbox, name: 'ActiveMQ Classic', ports, args });
    await broker.start();
    return broker;
  } catch (error) {
    await sandbox.close();
    throw error;
  }
}
