/** Holds each cell of the table in docs/brokers.md to a real broker: RabbitMQ, or the one that `TEST_BROKER` names. */
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { amqp10 } from 'nestjs-amqp-kit/amqp10';
import { amqp091 } from '../../libs/amqp091/driver/index.js';
import { JMS_BROKERS } from '../jms/brokers.mjs';
import { startApp } from '../support/app.js';
import { describeAmqp10, describeBroker, uniqueName } from '../support/broker.js';
import { FEATURES, type Boot } from './features.js';

const page = readFileSync(join(__dirname, '../../docs/brokers.md'), 'utf8');
const [headings, , ...rows] = /^\| Feature .*\n(\|.*\n)+/m
  .exec(page)![0]
  .trim()
  .split('\n')
  .map((line) => line.split(/\s*\|\s*/).slice(1, -1));

class BootFailure extends Error {
  readonly code: string;

  constructor(cause) {
    super(`The boot failed: ${cause.message}`, { cause });
    this.code = cause.code;
  }
}

function column(heading: string): void {
  const index = headings.indexOf(heading);
  const booting =
    (containerId?: string): Boot =>
    (providers, root = {}, options = {}) => {
      const driver = heading.endsWith('0-9-1') ? amqp091() : amqp10({ containerId, ...options });
      return startApp({ driver, ...root }, { providers }).catch((error) => Promise.reject(new BootFailure(error)));
    };
  const failsAtBoot = async (run: Promise<void>) => {
    await expect(run).rejects.toBeInstanceOf(BootFailure);
    await expect(run).rejects.toMatchObject({ code: 'UNSUPPORTED' });
  };

  // Those with no option are the settings of `amqp10()`, over AMQP 0-9-1.
  const cells = rows.map((row) => [row[0], row[index]]).filter(([, cell]) => cell !== 'No such option');
  it.each(cells)('%s: %s', async (feature, cell) => {
    const scenario = FEATURES[feature];
    expect(['Yes', '`UNSUPPORTED`', 'With `containerId`']).toContain(cell);
    if (cell === 'Yes') await scenario(booting());
    else await failsAtBoot(scenario(booting()));
    if (cell === 'With `containerId`') await scenario(booting(uniqueName('container')));
  });
}

describe('the table of features', () => {
  const { TEST_BROKER } = process.env;

  it('has a row for each scenario, and a column for each broker', () => {
    expect(rows.map(([feature]) => feature)).toEqual(Object.keys(FEATURES));
    const jms = Object.values(JMS_BROKERS).map(({ title }) => title);
    expect(headings).toEqual(['Feature', 'RabbitMQ, 0-9-1', 'RabbitMQ 4, 1.0', ...jms]);
  });

  if (TEST_BROKER) {
    describe(`on ${JMS_BROKERS[TEST_BROKER].title}`, () => column(JMS_BROKERS[TEST_BROKER].title));
  } else {
    describeBroker('on RabbitMQ over AMQP 0-9-1', () => column('RabbitMQ, 0-9-1'));
    describeAmqp10('on RabbitMQ over AMQP 1.0', () => column('RabbitMQ 4, 1.0'));
  }
});
