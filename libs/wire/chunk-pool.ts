/** The buffers in which writes are gathered. All connections share them, so that an idle one holds none. */

/** Room for a batch that is nearly full, and one more frame of 128 KiB. */
export const CHUNK_BYTES = 200 * 1024;
const MAX_KEPT = 4;
/** Enough for a body of 16 MiB. */
const MAX_SURPLUS = 128;

const kept: Buffer[] = [];
/** Fresh memory costs more in page faults than a large body costs to copy. The garbage collector may take these. */
let surplus: WeakRef<Buffer[]> | undefined;

export function takeChunk(): Buffer {
  return kept.pop() ?? surplus?.deref()?.pop() ?? Buffer.allocUnsafeSlow(CHUNK_BYTES);
}

/** Nothing may read or write `chunk` from here on. */
export function returnChunk(chunk: Buffer): void {
  if (kept.length < MAX_KEPT) return void kept.push(chunk);
  const chunks = surplus?.deref();
  if (chunks === undefined) surplus = new WeakRef([chunk]);
  else if (chunks.length < MAX_SURPLUS) chunks.push(chunk);
}
