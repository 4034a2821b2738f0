import { ValueType, type Counter, type Histogram, type Meter } from '@opentelemetry/api';

/** The conventions' boundaries, and three below them: a broker nearby confirms in less than their first. */
const BUCKETS_SECONDS = [
  0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.075, 0.1, 0.25, 0.5, 0.75, 1, 2.5, 5, 7.5, 10,
];

/** The metrics of the messaging conventions. */
export class Instruments {
  readonly sent: Counter;
  readonly consumed: Counter;
  readonly sendDuration: Histogram;
  readonly processDuration: Histogram;

  constructor(meter: Meter) {
    const counter = (name: string, description: string) =>
      meter.createCounter(name, { description, unit: '{message}', valueType: ValueType.INT });
    const duration = (name: string, description: string) =>
      meter.createHistogram(name, { description, unit: 's', advice: { explicitBucketBoundaries: BUCKETS_SECONDS } });
    this.sent = counter('messaging.client.sent.messages', 'Messages that the app tried to send');
    this.consumed = counter('messaging.client.consumed.messages', 'Deliveries that reached a handler');
    this.sendDuration = duration(
      'messaging.client.operation.duration',
      'From a publish to its confirm, or from a request to its last reply',
    );
    this.processDuration = duration('messaging.process.duration', 'One call of a handler');
  }
}
