/** Lets one caller go on at a time, in the order in which they asked. */
export class Mutex {
  #callers = 0;
  #last = Promise.resolve();

  get locked(): boolean {
    return this.#callers > 0;
  }

  /** Resolves with the function that lets the next caller go on. Calling that again does nothing. */
  async lock(): Promise<() => void> {
    const before = this.#last;
    let letNextGo: (() => void) | undefined;
    this.#last = new Promise((resolve) => (letNextGo = resolve));
    this.#callers++;
    await before;
    return () => {
      if (letNextGo === undefined) return;
      this.#callers--;
      letNextGo();
      letNextGo = undefined;
    };
  }
}
