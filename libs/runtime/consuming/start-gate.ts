/**
 * Closed for a moment as consuming begins, while each queue saves the messages that are close to the broker's delivery
 * limit. No handler runs meanwhile, and the boot waits, since either may end the process.
 */
export class StartGate {
  /** `undefined` while it is open. */
  opening: Promise<void> | undefined;

  closeDuring(work: readonly Promise<unknown>[]): void {
    if (work.length > 0) this.opening = Promise.all(work).then(() => (this.opening = undefined));
  }
}
