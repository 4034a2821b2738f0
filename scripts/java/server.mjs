import { join } from 'node:path';
import { LOOPBACK } from '../broker/ports.mjs';
import { BrokerProcess } from '../broker/process.mjs';

/** A broker in a JVM, which prints `READY` once it serves. Its ports and data stay the same from one start to the next. */
export class JavaBroker extends BrokerProcess {
  #sandbox;
  #args;

  /** `args` go to `java`. */
  constructor({ sandbox, name, ports, args }) {
    super(name, join(sandbox.folder, 'output.log'));
    this.ports = ports;
    this.url = `amqp://guest:guest@${LOOPBACK}:${ports.amqp}`;
    this.adminUrl = `http://${LOOPBACK}:${ports.admin}`;
    this.#sandbox = sandbox;
    this.#args = args;
  }

  start() {
    return this.launch(
      (logFile) => this.#sandbox.spawn('java', this.#args, { env: process.env, logFile }),
      (logged) => /^READY$/m.test(logged()),
    );
  }

  /** Kills it and removes its data. */
  close() {
    return this.#sandbox.close();
  }
}
