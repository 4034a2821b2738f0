import { setTimeout as sleep } from 'node:timers/promises';
import { Injectable, Logger } from '@nestjs/common';
import type { DeadLetter } from 'nestjs-amqp-kit';
import { interval } from 'rxjs';
import { FleetSimulator } from '../fleet/fleet-simulator.js';
import { HistoryReport } from '../history/history-report.js';
import { DoomedOrder } from './doomed-order.js';
import { Outage } from './outage.js';
import { Tally } from './tally.js';

const CATCH_UP_MS = 20_000;

@Injectable()
export class Demo {
  private readonly logger = new Logger(Demo.name);
  private seconds = 0;
  private replayed: Record<string, number> = {};
  private parked: DeadLetter | undefined;

  constructor(
    private readonly fleet: FleetSimulator,
    private readonly tally: Tally,
    private readonly history: HistoryReport,
    private readonly doomedOrder: DoomedOrder,
    private readonly outage: Outage,
  ) {}

  /** Drives the fleet for that long, showing progress, lets the consumers catch up, and replays the stream. */
  async run(seconds: number) {
    const { tally } = this;
    await this.doomedOrder.place();
    this.outage.schedule();
    const start = performance.now();
    const elapsed = () => (performance.now() - start) / 1000;
    const progress = interval(Number.isFinite(seconds) ? 1_000 : 10_000).subscribe(() =>
      this.logger.log(`${elapsed().toFixed(0)} s: ${tally.confirmed} confirmed, ${tally.handled} handled`),
    );

    await this.fleet.drive(seconds).forEach((result) => tally.notePublished(result));
    const deadline = performance.now() + CATCH_UP_MS;
    while (!tally.caughtUp && performance.now() < deadline) await sleep(10);

    this.seconds = elapsed();
    progress.unsubscribe();
    // Without an end of its own, the drive has ended because the app is closing.
    if (!Number.isFinite(seconds)) return;
    this.replayed = await this.history.countByType(({ properties }) => properties.appId === this.fleet.appId);
    while (!(this.parked = await this.doomedOrder.findParked()) && performance.now() < deadline) await sleep(100);
  }

  /** Prints the counts, and says whether they agree. */
  report(): boolean {
    const { confirmed, handled, failures, consumers } = this.tally;
    const replayed = Object.values(this.replayed).reduce((sum, count) => sum + count, 0);
    const agrees = this.tally.agrees && replayed === confirmed && this.parked !== undefined && this.outage.survived;
    const withRate = (count: number) => `${count} (${Math.round(count / this.seconds)}/s)`;

    console.log(`\nConfirmed ${withRate(confirmed)}, handled ${withRate(handled)}.`);
    for (const [code, count] of failures) console.log(`${count} publishes failed with ${code}.`);
    console.table(consumers, ['counted', 'expected']);
    console.log(`Replaying the stream found ${replayed} of ${confirmed} readings:`, this.replayed);
    if (this.parked)
      console.log(`The repair order was parked after ${this.parked.attempts} attempts: ${this.parked.error}`);
    else console.log('The repair order was not parked.');
    const { breakerOpened, breakerClosed, parked } = this.outage.counts;
    console.log(`Fuel billing's breaker: opened ${breakerOpened}, closed ${breakerClosed}, messages parked ${parked}.`);
    console.log(agrees ? 'Every consumer got exactly its messages.' : 'THE RUN FAILED.');
    return agrees;
  }
}
