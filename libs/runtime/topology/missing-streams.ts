/** Past this, the oldest is forgotten. A reader looks right after its stream has been declared. */
const MAX_STREAMS = 10_000;

/** When each stream was last found not to exist. Whatever a reader knew of it before then is about a deleted stream. */
export class MissingStreams {
  readonly #askedAt = new Map<string, number>();

  /** `askedAt` is when the broker was asked, since another declaration may create the stream before the answer is read. */
  add(stream: string, askedAt: number): void {
    const latest = Math.max(askedAt, this.#askedAt.get(stream) ?? askedAt);
    this.#askedAt.delete(stream);
    if (this.#askedAt.size >= MAX_STREAMS) this.#askedAt.delete(this.#askedAt.keys().next().value as string);
    this.#askedAt.set(stream, latest);
  }

  /** `time` is by `performance.now()`. */
  wasMissingSince(stream: string, time: number): boolean {
    return (this.#askedAt.get(stream) ?? -Infinity) >= time;
  }
}
