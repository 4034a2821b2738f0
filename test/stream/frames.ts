/** The broker's side of the wire, written without the codec's help wherever the codec is what is tested. */
import { gzipSync } from 'node:zlib';
import { portableCrc32 } from '../../libs/stream/codec/crc32.js';

const sized = (bytes: number) => (value: number | bigint) =>
  Buffer.from(value.toString(16).padStart(2 * bytes, '0'), 'hex');

export const [u8, u16, u32, u64] = [1, 2, 4, 8].map(sized);
export const text = (value: string) => Buffer.concat([u16(Buffer.byteLength(value)), Buffer.from(value)]);
export const listOf = (items: readonly Buffer[]) => Buffer.concat([u32(items.length), ...items]);

export const propertiesOf = (table: Record<string, string>) =>
  listOf(Object.entries(table).map((pair) => Buffer.concat(pair.map(text))));

export function frame(key: number, ...parts: Buffer[]): Buffer {
  const content = Buffer.concat([u16(key), u16(1), ...parts]);
  return Buffer.concat([u32(content.length), content]);
}

/** An AMQP 1.0 message with one data section. */
export const message = (body: string) =>
  Buffer.concat([Buffer.of(0, 0x53, 0x75, 0xb0), u32(Buffer.byteLength(body)), Buffer.from(body)]);

/** A record, or a sub-entry. Compression 1 is gzip; any other leaves the records as they are. */
export type Entry = Buffer | { records: Buffer[]; compression: number; claimedBytes?: number };

const withSize = (record: Buffer) => Buffer.concat([u32(record.length), record]);

function encodeEntry(entry: Entry): Buffer {
  if (!('records' in entry)) return withSize(entry);
  const plain = Buffer.concat(entry.records.map(withSize));
  const head = [
    u8(0x80 | (entry.compression << 4)),
    u16(entry.records.length),
    u32(entry.claimedBytes ?? plain.length),
  ];
  return Buffer.concat([...head, withSize(entry.compression === 1 ? gzipSync(plain) : plain)]);
}

export const recordsOf = (entries: readonly Entry[]) =>
  entries.flatMap((entry) => ('records' in entry ? entry.records : [entry]));

/** `change` alters the data before its CRC is taken. The trailer and the filter have sizes but no bytes, as on the wire. */
export function chunk(offset: number, entries: readonly Entry[], change = (data: Buffer) => data): Buffer {
  const data = change(Buffer.concat(entries.map(encodeEntry)));
  const counts = [u16(entries.length), u32(recordsOf(entries).length)];
  const place = [u64(1_700_000_000_000), u64(1), u64(offset)];
  const sizes = [u32(data.length), u32(24), u8(16), Buffer.alloc(3)];
  return Buffer.concat([u8(0x50), u8(0), ...counts, ...place, u32(portableCrc32(data)), ...sizes, data]);
}

export interface Persona {
  readonly host: string;
  readonly port: number;
  readonly version?: string;
  /** The port of the leader of every stream, on the same host. Default: its own. */
  readonly leaderPort?: number;
}

/** What an agreeable node says to a frame, which starts at its key. */
export function answer(request: Buffer, { host, port, leaderPort = port, version = '4.2.0' }: Persona): Buffer {
  const key = request.readUInt16BE(0);
  const respond = (...parts: Buffer[]) => frame(0x8000 | key, request.subarray(4, 8), ...parts);
  const OK = u16(1);
  switch (key) {
    case 0x11:
      return respond(OK, propertiesOf({ version }));
    case 0x12:
      return respond(OK, listOf([text('PLAIN')]));
    case 0x13:
      return Buffer.concat([respond(OK), frame(0x14, u32(8192), u32(0))]);
    case 0x15:
      return respond(OK, propertiesOf({ advertised_host: host, advertised_port: String(port) }));
    case 0x0f: {
      const leader = Buffer.concat([u16(0), text(host), u32(leaderPort)]);
      return respond(listOf([leader]), listOf([Buffer.concat([text('stream'), OK, u16(0), listOf([])])]));
    }
    default:
      return [0x01, 0x06, 0x07, 0x0c, 0x16].includes(key) ? respond(OK) : Buffer.alloc(0);
  }
}
