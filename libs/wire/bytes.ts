import { markAsUntransferable } from 'node:worker_threads';

export const NO_BYTES: Buffer = Buffer.alloc(0);

/** Small on purpose: it is the most that one retained piece keeps alive. Node's own pool differs by version. */
const SLAB_BYTES = 8192;

/** Makes a Buffer over a range, without the checks that `Buffer.from` and `subarray` leave to native code. */
export const BufferView = Reflect.get(Buffer, Symbol.species) as new (
  memory: ArrayBufferLike,
  offset: number,
  size: number,
) => Buffer;

let slab = new ArrayBuffer(0);
let slabUsed = SLAB_BYTES;

/** A buffer that is the caller's for good, to be filled in full. Small ones share a slab, on 8-byte boundaries. */
export function allocate(size: number): Buffer {
  if (size > SLAB_BYTES / 2) return Buffer.allocUnsafeSlow(size);
  if (slabUsed + size >= SLAB_BYTES) {
    slab = new ArrayBuffer(SLAB_BYTES);
    // Transferring one body to a worker must not take its neighbours' bytes away.
    markAsUntransferable(slab);
    slabUsed = 0;
  }
  const piece = new BufferView(slab, slabUsed, size);
  slabUsed += (size + 7) & ~7;
  return piece;
}

/** Up to this size, a loop is cheaper than the view that a bulk copy of a range needs. */
const SHORT_COPY = 48;

export function copyBytes(source: Uint8Array, start: number, end: number, target: Uint8Array, at: number): void {
  if (end - start <= SHORT_COPY) {
    for (let index = start; index < end; index++) target[at++] = source[index];
  } else {
    const whole = end - start === source.length;
    target.set(whole ? source : new Uint8Array(source.buffer, source.byteOffset + start, end - start), at);
  }
}
