import { Injectable } from '@nestjs/common';
import type { AmqpContext } from 'nestjs-amqp-kit';
import { FleetSimulator, type PublishResult } from '../fleet/fleet-simulator.js';
import type { Reading } from '../fleet/sensors.js';

/** `wants` says what a consumer should get without using its binding, so that a routing mistake shows. */
const score = (wants: (reading: Reading) => boolean) => ({ wants, expected: 0, counted: 0 });

export type Consumer = keyof Tally['consumers'];

/** What was confirmed, and what each consumer counted beside what it should have. */
@Injectable()
export class Tally {
  confirmed = 0;
  /** Failed publishes by error code. */
  readonly failures = new Map<string, number>();
  readonly consumers = {
    dispatch: score(({ type }) => type === 'gps'),
    archive: score(() => true),
    'cold chain': score(({ type }) => type === 'temperature'),
    'engine analytics': score(({ type }) => type === 'engine'),
    'fuel billing': score(({ type }) => type === 'fuel'),
    regional: score(({ region }) => region === 'eu-west'),
  };

  constructor(private readonly fleet: FleetSimulator) {}

  get handled(): number {
    return Object.values(this.consumers).reduce((sum, { counted }) => sum + counted, 0);
  }

  get caughtUp(): boolean {
    return Object.values(this.consumers).every(({ counted, expected }) => counted >= expected);
  }

  get agrees(): boolean {
    const exact = Object.values(this.consumers).every(({ counted, expected }) => counted === expected);
    return exact && this.failures.size === 0;
  }

  notePublished({ reading, error }: PublishResult) {
    if (error) {
      this.failures.set(error.code, (this.failures.get(error.code) ?? 0) + 1);
      return;
    }
    this.confirmed++;
    for (const consumer of Object.values(this.consumers)) if (consumer.wants(reading)) consumer.expected++;
  }

  noteHandled(consumer: Consumer, context: AmqpContext) {
    if (context.properties.appId === this.fleet.appId) this.consumers[consumer].counted++;
  }
}
