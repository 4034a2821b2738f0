import type { MessageHandler } from '@nestjs/microservices';
import { parsePattern, PatternTrie } from '../../runtime/index.js';

/** Finds a pattern's handler as the built-in transport does: the exact one, else the first wildcard that matches. */
export class Patterns {
  readonly #wildcards = new PatternTrie<{ handler: MessageHandler; place: number }>();

  constructor(
    private readonly handlers: ReadonlyMap<string | undefined, MessageHandler>,
    useWildcards: boolean,
    /** Nest's lookup, which also reads an object pattern whose keys come in another order. */
    private readonly lookUp: (pattern: string) => MessageHandler | null,
  ) {
    if (!useWildcards) return;
    [...handlers].forEach(([key, handler], place) => {
      if (key !== undefined && /(^|\.)[*#](\.|$)/.test(key)) this.#wildcards.add(parsePattern(key), { handler, place });
    });
  }

  /** The handler whose decorator has no pattern. */
  get fallback(): MessageHandler | undefined {
    return this.handlers.get(undefined);
  }

  find(pattern: string): MessageHandler | undefined {
    const exact = this.handlers.get(pattern) ?? (/^[{[\d-]/.test(pattern) ? this.lookUp(pattern) : null);
    // No routing key is longer, and a body's pattern could be as long as the body.
    if (exact || pattern.length > 255) return exact ?? undefined;
    const found: { handler: MessageHandler; place: number }[] = [];
    this.#wildcards.collect(pattern, found);
    return found.sort((a, b) => a.place - b.place)[0]?.handler;
  }
}
