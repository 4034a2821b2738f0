/** Consumes, or purges, in a process of its own, and prints how that went. */
import 'reflect-metadata';
import { NestFactory } from '@nestjs/core';
import { AmqpConnection, AmqpDeadLetters, AmqpModule } from 'nestjs-amqp-kit';
import { driver } from '../support/driver.js';

async function main({ url, queue, count, batch, purge }): Promise<void> {
  const root = AmqpModule.forRoot({ url, driver, sideQueues: { type: 'classic' } });
  const app = await NestFactory.createApplicationContext(root, { logger: ['error'] });
  const lengths: number[] = [];
  const purged = purge && (await app.get(AmqpDeadLetters).purge(queue, { filter: { reason: 'failed' } }));
  if (!purge) {
    // Every call keeps its payload until no further call has started for a while.
    let release: () => void;
    const released = new Promise<void>((resolve) => (release = resolve));
    let quiet: NodeJS.Timeout | undefined;
    await new Promise<void>((resolve) => {
      void app.get(AmqpConnection).subscribe({ queue, batch, retry: false }, async (payload: any) => {
        clearTimeout(quiet);
        quiet = setTimeout(release, 1_500).unref();
        await released;
        for (const item of batch ? payload : [payload]) lengths.push(item.length);
        if (lengths.length === count) resolve();
      });
    });
  }
  await app.close();
  const peakMib = process.resourceUsage().maxRSS / 1024;
  console.log(JSON.stringify({ lengths, purged, peakMib }));
}

void main(JSON.parse(process.argv[2]));
