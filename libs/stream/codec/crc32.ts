import * as zlib from 'node:zlib';

let table: Int32Array | undefined;

/** The CRC-32 of IEEE 802.3, a byte at a time. */
export function portableCrc32(data: Uint8Array): number {
  table ??= Int32Array.from({ length: 256 }, (_, remainder) => {
    for (let bit = 0; bit < 8; bit++) remainder = (remainder >>> 1) ^ (remainder & 1 ? 0xedb88320 : 0);
    return remainder;
  });
  let crc = -1;
  for (let at = 0; at < data.length; at++) crc = (crc >>> 8) ^ table[(crc ^ data[at]) & 0xff];
  return ~crc >>> 0;
}

/** Node 21 and the first releases of 22 have none of their own. */
export const crc32: (data: Uint8Array) => number = (zlib as Partial<typeof zlib>).crc32 ?? portableCrc32;
