/** What scenarios play on: one private broker for the whole suite, and Nest apps in this process. */
import { Injectable } from '@nestjs/common';
import amqplib from 'amqplib';
import { AmqpSubscribe, type AmqpContext, type AmqpModuleOptions, type SubscribeOptions } from 'nestjs-amqp-kit';
import { startApp } from '../../support/app.js';
import { FaultProxy } from '../../support/fault-proxy.js';
import { startBroker, type PrivateBroker } from '../../support/private-broker.js';
import { until } from '../../support/wait.js';
import { driver } from '../../support/driver.js';
import { Ledger, type Numbered } from './ledger.js';

export const BROKER_MAX_BODY_BYTES = 1024 * 1024;
export const QUEUE_TYPES = ['classic', 'quorum'] as const;
const DEFAULT_RETRY_DELAYS_MS = [1_000, 10_000, 60_000];

let shared: PrivateBroker | undefined;
let ledgers = 0;
const cleanUps: (() => unknown)[] = [];

afterEach(async () => {
  for (const cleanUp of cleanUps.splice(0).reverse()) await cleanUp();
});

export async function closeBroker(): Promise<void> {
  await shared?.close();
}

export function afterScenario(cleanUp: () => unknown): void {
  cleanUps.push(cleanUp);
}

/** Running, whatever the scenario before did to it. */
export async function theBroker(): Promise<PrivateBroker> {
  shared ??= await startBroker({ config: [`max_message_size = ${BROKER_MAX_BODY_BYTES}`] });
  if (!shared.running) await shared.start();
  return shared;
}

export function brokerVersion(): string {
  return /Starting RabbitMQ (\S+)/.exec(shared?.log() ?? '')?.[1] ?? 'unknown';
}

/** Runs `work` on a channel of another client. */
export async function onBroker<T>(url: string, work: (channel) => Promise<T>): Promise<T> {
  const connection = await amqplib.connect(url, { noDelay: true });
  try {
    return await work(await connection.createChannel());
  } finally {
    await connection.close();
  }
}

export async function startProxy(url: string): Promise<FaultProxy> {
  const proxy = await FaultProxy.start(url);
  afterScenario(() => proxy.close());
  return proxy;
}

/** Raises a memory alarm, and resolves with the function that clears it. */
export async function raiseAlarm(broker: PrivateBroker): Promise<() => Promise<unknown>> {
  let cleared: Promise<unknown> | undefined;
  const clear = () => (cleared ??= broker.ctl('set_vm_memory_high_watermark', '0.6'));
  afterScenario(clear);
  await broker.ctl('set_vm_memory_high_watermark', '0');
  return clear;
}

/** Makes new channels look at their consumer timeout five times a second, in place of once a minute. */
export async function checkTimeoutsOften(broker: PrivateBroker): Promise<void> {
  const every = (ms: number) => broker.ctl('eval', `application:set_env(rabbit, channel_tick_interval, ${ms}).`);
  afterScenario(() => every(60_000));
  await every(200);
}

export function newLedger(retryDelaysMs = DEFAULT_RETRY_DELAYS_MS): Ledger {
  const name = `chaos${++ledgers}`;
  return new Ledger({ exchange: name, queue: name, retryDelaysMs });
}

export interface ConsumerSettings extends Partial<SubscribeOptions> {
  type?: (typeof QUEUE_TYPES)[number];
}

export function subscriptionOf({ route }: Ledger, { type, ...options }: ConsumerSettings = {}): SubscribeOptions {
  const { exchange, queue, retryDelaysMs } = route;
  const retry = retryDelaysMs === DEFAULT_RETRY_DELAYS_MS ? {} : { retry: { delaysMs: retryDelaysMs } };
  return { name: 'consumer', exchange, queue: type ? { name: queue, type } : queue, ...retry, ...options };
}

/** Publishes while the app's one subscription is paused, and resumes it. */
export async function addBacklog(ledger: Ledger, app, total?: number): Promise<void> {
  const subscription = app.connection.subscription('consumer');
  await subscription.pause();
  await ledger.publishMany(app.publisher, total);
  await subscription.resume();
}

/** Long enough for a fault to find messages in their handlers. */
export const briefly = () => new Promise((resolve) => setTimeout(resolve, 2));

/** An app that publishes, and has one handler. A message counts as handled when `work` has succeeded. */
export async function startConsumer(
  ledger: Ledger,
  options: AmqpModuleOptions,
  settings?: ConsumerSettings,
  work: (message: Numbered, context: AmqpContext) => unknown = briefly,
) {
  @Injectable()
  class Consumer {
    @AmqpSubscribe(subscriptionOf(ledger, settings))
    async handle(message: Numbered, context: AmqpContext) {
      await work(message, context);
      ledger.handled.push(message.n);
    }
  }

  const { app, logs, publisher, connection, health } = await startApp(
    { driver, ...options },
    { providers: [Consumer] },
  );
  return {
    logs,
    publisher,
    connection,
    health: () => health.check('amqp').amqp,
    counts: () => connection.stats().subscriptions.consumer,
    stop: () => app.close(),
    reaches: (status: string) => until(() => connection.status === status, `the status ${status}`, 90_000),
  };
}
