import type { Backlog, BacklogState } from '../outbox/backlog.js';

interface Seen extends BacklogState {
  readonly backlog: Backlog;
  readonly writes: number;
}

/** The outboxes of a broker's apps, as they were at one moment. */
export class Outboxes {
  private constructor(
    private readonly seen: readonly Seen[],
    private readonly sawAll: boolean,
  ) {}

  /** Leaves out one whose database fails, since a test may be about that. No time passes for it meanwhile. */
  static async look(backlogs: readonly Backlog[]): Promise<Outboxes> {
    const see = async (backlog: Backlog) => ({ backlog, writes: backlog.writes(), ...(await backlog.look()) });
    const looks = await Promise.allSettled(backlogs.map(see));
    const seen = looks.flatMap((look) => (look.status === 'fulfilled' ? look.value : []));
    return new Outboxes(seen, seen.length === backlogs.length);
  }

  /** True if they held nothing, and no app has written to them since. */
  get stillEmpty(): boolean {
    const isEmpty = ({ hasDue, nextInMs, backlog, writes }: Seen) =>
      !hasDue && nextInMs === null && backlog.writes() === writes;
    return this.sawAll && this.seen.every(isEmpty);
  }

  /** How long until a scheduled message, or the retry of a refused one, is due. */
  get nextInMs(): number {
    return Math.min(...this.seen.map(({ nextInMs }) => nextInMs ?? Infinity));
  }

  /** Wakes the relays that have something due. False if none of them can send. */
  wakeRelays(): boolean {
    const awake = this.seen.filter(({ hasDue }) => hasDue).map(({ backlog }) => backlog.wakeRelay());
    return awake.includes(true);
  }

  /** Once for each set of tables, however many replicas share it. */
  async advance(ms: number): Promise<void> {
    const waiting = this.seen.filter(({ nextInMs }) => nextInMs !== null);
    const byTables = new Map(waiting.map(({ tablesId, backlog }) => [tablesId, backlog]));
    await Promise.all([...byTables.values()].map((backlog) => backlog.advance(ms)));
  }
}
