import { Injectable } from '@nestjs/common';
import { AmqpConnection, type AmqpContext, AmqpPublisher } from 'nestjs-amqp-kit';
import { AsyncSubject, firstValueFrom, timeout } from 'rxjs';

export const HISTORY = 'fleet.history';

const REPLAY_TIMEOUT_MS = 120_000;

@Injectable()
export class HistoryReport {
  constructor(
    private readonly connection: AmqpConnection,
    private readonly publisher: AmqpPublisher,
  ) {}

  /** Replays the stream from its start, and counts by type the readings that `wanted` picks. */
  async countByType(wanted: (context: AmqpContext) => boolean = () => true): Promise<Record<string, number>> {
    // A stream has no end, so a mark says where this report stops.
    const mark = await this.publisher.sendToQueue(HISTORY, null);
    const counts = new Map<string, number>();
    const report = new AsyncSubject<Record<string, number>>();

    const options = { queue: HISTORY, stream: { from: 'first' }, prefetch: 1_000 } as const;
    const reader = await this.connection.subscribe(options, (_reading, context) => {
      const [, , type] = context.routingKey.split('.');
      if (type && wanted(context)) counts.set(type, (counts.get(type) ?? 0) + 1);
      if (context.properties.messageId !== mark.messageId) return;
      report.next(Object.fromEntries(counts));
      report.complete();
    });
    try {
      return await firstValueFrom(report.pipe(timeout(REPLAY_TIMEOUT_MS)));
    } finally {
      await reader.cancel();
    }
  }
}
