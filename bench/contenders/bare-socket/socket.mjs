import { once } from 'node:events';
import { connect } from 'node:net';

const BUFFER_BYTES = 4 * 1024 * 1024;
const BATCH_BYTES = 64 * 1024;

const integer = (size) => (value) => {
  const bytes = Buffer.alloc(size);
  bytes.writeUIntBE(value, 0, size);
  return bytes;
};
export const [uint8, uint16, uint32] = [1, 2, 4].map(integer);
export const join = (...parts) => Buffer.concat(parts.map((part) => Buffer.from(part)));
/** A text behind its size. */
export const sized = (size, text) => join(size(Buffer.byteLength(text)), text);

/** A socket that is read into one buffer, and written once per turn of the event loop. */
export class BareSocket {
  output = Buffer.allocUnsafeSlow(BUFFER_BYTES);
  #used = 0;
  #due = false;

  /** `parse(input, length)` returns how many bytes it has used. `beforeFlush` may write more. */
  async connect({ hostname, port }, parse, beforeFlush) {
    const input = Buffer.allocUnsafeSlow(BUFFER_BYTES);
    let held = 0;
    const callback = (length) => {
      const end = held + length;
      const used = parse(input, end);
      input.copyWithin(0, used, end);
      held = end - used;
    };
    const onread = { buffer: () => (held === 0 ? input : input.subarray(held)), callback };
    this.beforeFlush = beforeFlush;
    this.socket = connect({ host: hostname, port, noDelay: true, onread });
    await once(this.socket, 'connect');
  }

  /** Returns where in `output` to put `size` bytes. */
  reserve(size) {
    if (this.#used >= BATCH_BYTES) this.flush();
    this.requestFlush();
    return (this.#used += size) - size;
  }

  write(bytes) {
    const at = this.reserve(bytes.length);
    this.output.set(bytes, at);
  }

  requestFlush() {
    if (this.#due) return;
    this.#due = true;
    setImmediate(this.#endTurn);
  }

  flush() {
    if (this.#used === 0) return;
    this.socket.write(this.output.subarray(0, this.#used));
    this.#used = 0;
    if (this.socket.writableLength > 0) this.output = Buffer.allocUnsafeSlow(BUFFER_BYTES);
  }

  #endTurn = () => {
    this.beforeFlush?.();
    this.#due = false;
    this.flush();
  };
}
