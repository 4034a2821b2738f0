import type { OutcomeSink } from '../../core/driver.js';
import { SequenceMap } from '../../wire/sequence-map.js';

/** A sending link's messages that await their outcome. Their ids are the session's, so they may have gaps, and they wrap. */
export class Unsettled {
  readonly #sinks = new SequenceMap<OutcomeSink>();
  /** While there are any, they all lie from here up to `#end`. */
  #oldest = 0;
  #end = 0;

  get size(): number {
    return this.#sinks.size;
  }

  add(id: number, sink: OutcomeSink): void {
    if (this.#sinks.size === 0) this.#oldest = id;
    this.#end = (id + 1) >>> 0;
    this.#sinks.add(id, sink);
  }

  has(id: number): boolean {
    return this.#sinks.get(id) !== undefined;
  }

  take(id: number): OutcomeSink | undefined {
    const sink = this.#sinks.take(id);
    while (this.#sinks.size > 0 && !this.has(this.#oldest)) this.#oldest = (this.#oldest + 1) >>> 0;
    return sink;
  }

  /** In the order sent. */
  takeAll(): OutcomeSink[] {
    const sinks: OutcomeSink[] = [];
    for (let sink = this.take(this.#oldest); sink !== undefined; sink = this.take(this.#oldest)) sinks.push(sink);
    return sinks;
  }

  /** Visits those from `first` to `last` that are here now. A range of any width takes no longer than our own. */
  forEachIn(first: number, last: number, visit: (id: number) => void): void {
    if (this.#sinks.size === 0) return;
    const span = (last - first) >>> 0;
    const width = (this.#end - this.#oldest) >>> 0;
    const from = span < width ? first : this.#oldest;
    const end = this.#end;
    for (let step = 0, steps = Math.min(span + 1, width); step < steps; step++) {
      const id = (from + step) >>> 0;
      if ((id - first) >>> 0 <= span && ((end - id) | 0) > 0 && this.has(id)) visit(id);
    }
  }
}
