import { Writable } from 'node:stream';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { BATCH_BYTES, HIGH_WATER_BYTES, Outbox } from './outbox.js';

/** A stalled socket reads its chunks only when it is released, as a real one does. */
function setUp({ stalled = false } = {}) {
  const writes: Buffer[] = [];
  let pending: (() => void) | undefined;
  const socket = new Writable({
    write(chunk: Buffer, _encoding, done) {
      pending = () => {
        pending = undefined;
        writes.push(Buffer.from(chunk));
        done();
      };
      if (!stalled) pending();
    },
  });
  const events = { onFlush: jest.fn(), onDrain: jest.fn() };
  const outbox = new Outbox(socket, events);
  const send = (bytes: Buffer | string) => {
    outbox.writer().bytes(Buffer.from(bytes));
    outbox.commit();
  };
  const release = async () => {
    stalled = false;
    pending?.();
    await nextTurn();
    await nextTurn();
  };
  return { outbox, events, writes, send, release, finishOneWrite: () => pending?.() };
}

describe('Outbox', () => {
  it('makes one write of a turn, with what is added at its end', async () => {
    const { events, writes, send } = setUp();
    events.onFlush.mockImplementationOnce(() => send('c'));
    send('a');
    await Promise.resolve();
    send('b');
    await nextTurn();
    expect(writes.map(String)).toEqual(['abc']);
  });

  it('sends a full batch at once', () => {
    const { outbox, writes, send } = setUp();
    send(Buffer.alloc(BATCH_BYTES - 1));
    expect(writes).toHaveLength(0);
    send('!');
    expect(writes.map(({ length }) => length)).toEqual([BATCH_BYTES]);
    expect(outbox.congested).toBe(false);
  });

  it('gathers many turns into one write behind a stalled one', async () => {
    const { writes, send, release } = setUp({ stalled: true });
    for (const text of 'abcd') {
      send(text);
      await nextTurn();
    }
    await release();
    expect(writes.map(String)).toEqual(['a', 'bcd']);
  });

  it('is congested from the high-water mark until all is written, and lends no chunk twice meanwhile', async () => {
    const { outbox, events, writes, send, release } = setUp({ stalled: true });
    const batches = Array.from({ length: 10 }, (_, index) => Buffer.alloc(BATCH_BYTES, index));
    for (const batch of batches) {
      send(batch);
      expect(outbox.congested).toBe(outbox.bufferedBytes >= HIGH_WATER_BYTES);
      setUp().send(Buffer.alloc(BATCH_BYTES, 0xff));
    }
    expect(events.onDrain).not.toHaveBeenCalled();

    await release();

    expect(Buffer.concat(writes).equals(Buffer.concat(batches))).toBe(true);
    expect([outbox.congested, outbox.bufferedBytes]).toEqual([false, 0]);
    expect(events.onDrain).toHaveBeenCalledTimes(1);
  });

  it('uses a chunk again once it is written, while those behind it still wait', async () => {
    const { outbox, writes, send, release, finishOneWrite } = setUp({ stalled: true });
    const batches = Array.from({ length: 40 }, (_, index) => Buffer.alloc(BATCH_BYTES, index));
    const chunks = new Set();
    batches.forEach((batch, index) => {
      chunks.add(outbox.writer().buffer);
      send(batch);
      if (index >= 2) finishOneWrite();
    });
    await release();

    expect(Buffer.concat(writes).equals(Buffer.concat(batches))).toBe(true);
    expect(chunks.size).toBeLessThanOrEqual(7);
  });

  it('holds no buffer while it is idle', async () => {
    const { outbox, send } = setUp();
    const writer = outbox.writer();
    send('a');
    await nextTurn();
    expect(writer.buffer).toHaveLength(0);
  });
});
