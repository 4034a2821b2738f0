import { randomUUID } from 'node:crypto';
import { Injectable, type OnModuleDestroy } from '@nestjs/common';
import { AmqpError, AmqpPublisher } from 'nestjs-amqp-kit';
import {
  catchError,
  concatMap,
  interval,
  map,
  mergeMap,
  type Observable,
  of,
  pairwise,
  startWith,
  Subject,
  takeUntil,
  takeWhile,
} from 'rxjs';
import { TELEMETRY } from '../telemetry/exchanges.js';
import { type Reading, readingsBetween } from './sensors.js';

const TICK_MS = 20;

export interface PublishResult {
  reading: Reading;
  /** Missing when the broker confirmed the reading. */
  error?: AmqpError;
}

@Injectable()
export class FleetSimulator implements OnModuleDestroy {
  /** Sent with every reading, to tell it from what an earlier run left in a durable queue. */
  readonly appId = `fleet-${randomUUID()}`;
  private readonly destroyed = new Subject<void>();

  constructor(private readonly publisher: AmqpPublisher) {}

  /** Publishes the fleet's readings for that long, and completes once each has its result. */
  drive(seconds: number): Observable<PublishResult> {
    const start = performance.now();
    return interval(TICK_MS).pipe(
      takeUntil(this.destroyed),
      map(() => Math.min((performance.now() - start) / 1000, seconds)),
      takeWhile((elapsed) => elapsed < seconds, true),
      startWith(0),
      pairwise(),
      concatMap(([from, to]) => readingsBetween(from, to)),
      mergeMap((reading) => this.publish(reading)),
    );
  }

  onModuleDestroy() {
    this.destroyed.next();
  }

  /** `publish` gives an Observable of the broker's confirm. It can be awaited just as well. */
  private publish(reading: Reading): Observable<PublishResult> {
    const { truck, type, region, payload } = reading;
    return this.publisher.publish(TELEMETRY, `truck.${truck}.${type}.${region}`, payload, { appId: this.appId }).pipe(
      map(() => ({ reading })),
      catchError((error: AmqpError) => of({ reading, error })),
    );
  }
}
