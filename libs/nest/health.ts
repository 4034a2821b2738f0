import { suggest } from '../core/schema.js';
import type { ConnectionStatus } from '../runtime/index.js';
import type { Registry } from './registry.js';

/** What a health check covers. */
export interface AmqpHealthOptions {
  /** Default: every connection. */
  connection?: string;
}

/** The shape that `@nestjs/terminus` expects of an indicator. */
export type AmqpHealthResult<Key extends string = string> = Record<
  Key,
  {
    status: 'up' | 'down';
    /** What is wrong and why. Only when down. */
    message?: string;
    /** What an operator should know though it is no reason to be down, such as an open breaker. */
    notices?: string[];
    connections: Record<string, ConnectionStatus>;
  }
>;

/** Reports from live state: a check opens nothing, declares nothing and never throws. */
export class AmqpHealthIndicator {
  readonly #registry: Registry;

  /** @internal */
  constructor(registry: Registry) {
    this.#registry = registry;
  }

  /** Readiness: down while a connection is lost or blocked, an unpaused subscription isn't consuming, or the app drains. */
  check<const Key extends string>(key: Key, options?: AmqpHealthOptions): AmqpHealthResult<Key> {
    return this.#report(key, options?.connection, 'problems');
  }

  /** Liveness: down only for what a restart could cure, so that a broker's trouble doesn't restart every pod. */
  live<const Key extends string>(key: Key, options?: AmqpHealthOptions): AmqpHealthResult<Key> {
    return this.#report(key, options?.connection, 'fatalProblems');
  }

  #report<Key extends string>(key: Key, only: string | undefined, kind: 'problems' | 'fatalProblems') {
    const all = this.#registry.health;
    const chosen = all.filter(([name]) => only === undefined || name === only);
    const collect = (field: typeof kind | 'notices') =>
      chosen.flatMap(([name, health]) => health[field].map((text) => (all.length > 1 ? `${name}: ${text}` : text)));
    const [problems, notices] = [collect(kind), collect('notices')];
    const names = all.map(([name]) => name);
    if (only !== undefined && !chosen.length)
      problems.push(`no connection is named '${only}'; ${suggest(only, names)}`);
    const connections = Object.fromEntries(chosen.map(([name, health]) => [name, health.status]));
    const verdict = problems.length === 0 ? { status: 'up' } : { status: 'down', message: problems.join('; ') };
    return { [key]: { ...verdict, ...(notices.length > 0 && { notices }), connections } } as AmqpHealthResult<Key>;
  }
}
