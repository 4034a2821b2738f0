import { ByteWriter } from '../../wire/byte-writer.js';
import { NO_BYTES } from '../../wire/bytes.js';
import { SUB_ENTRY } from './chunk.js';
import { Key } from './commands.js';
import { string } from './fields.js';

/** A number where that is exact, as `ByteReader.int64` gives it, so that two ids compare with `===`. */
export type PublishingId = number | bigint;

/** Size, key, version, publisher id and count. */
export const PUBLISH_HEAD_BYTES = 13;
/** Publishing id, flags, count and two sizes. */
export const SUB_ENTRY_HEAD_BYTES = 19;

const MAX_KEPT_BYTES = 256 * 1024;

/** Empties a writer, and lets go of a buffer that one large message made it grow. */
export function recycle(writer: ByteWriter): void {
  writer.length = 0;
  if (writer.buffer.length > MAX_KEPT_BYTES) writer.buffer = NO_BYTES;
}

/** The entries of one Publish frame as they gather. In version 2 each has a filter value, and in version 1 none has. */
export class PublishFrame {
  readonly entries = new ByteWriter();
  filtered = false;
  count = 0;

  /** The caller writes the message, preceded by its size, and counts it. */
  beginEntry(id: PublishingId, filterValue: string | undefined): void {
    this.filtered = filterValue !== undefined;
    this.entries.int64(id);
    if (filterValue !== undefined) string.write(this.entries, filterValue);
  }

  addSubEntry(id: PublishingId, compression: number, records: number, unpackedBytes: number, data: Uint8Array): void {
    const { entries } = this;
    this.beginEntry(id, undefined);
    entries.uint8(SUB_ENTRY | (compression << 4));
    entries.uint16(records);
    entries.uint32(unpackedBytes);
    entries.uint32(data.length);
    entries.bytes(data);
    this.count++;
  }

  /** Moves the entries that are counted, which end at `end`, into a frame. What follows them stays for the next. */
  moveTo(writer: ByteWriter, publisher: number, end: number): void {
    const { entries } = this;
    writer.uint32(PUBLISH_HEAD_BYTES - 4 + end);
    writer.uint16(Key.publish);
    writer.uint16(this.filtered ? 2 : 1);
    writer.uint8(publisher);
    writer.uint32(this.count);
    writer.bytes(entries.buffer, 0, end);
    this.count = 0;
    entries.buffer.copyWithin(0, end, entries.length);
    entries.length -= end;
    if (entries.length === 0) recycle(entries);
  }
}
