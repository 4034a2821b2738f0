import { ByteWriter } from '../../wire/byte-writer.js';

/** What RabbitMQ's own clients seed the hash with. */
const SEED = 104_729;

const rotate = (value: number, bits: number) => (value << bits) | (value >>> (32 - bits));
const scramble = (block: number) => Math.imul(rotate(Math.imul(block, 0xcc9e2d51), 15), 0x1b873593);

/** MurmurHash3, the 32-bit x86 variant, unsigned. */
export function murmur3(data: Buffer, length: number, seed: number): number {
  const tailAt = length & ~3;
  let hash = seed;
  for (let at = 0; at < tailAt; at += 4) {
    hash = (Math.imul(rotate(hash ^ scramble(data.readInt32LE(at)), 13), 5) + 0xe6546b64) | 0;
  }
  if (tailAt < length) hash ^= scramble(data.readUIntLE(tailAt, length - tailAt));
  hash ^= length;
  hash = Math.imul(hash ^ (hash >>> 16), 0x85ebca6b);
  hash = Math.imul(hash ^ (hash >>> 13), 0xc2b2ae35);
  return (hash ^ (hash >>> 16)) >>> 0;
}

const scratch = new ByteWriter();
/** A longer key gets a buffer of its own, so that the shared one stays small. */
const SHORT_KEY = 1024;

/** Which of a super stream's partitions a key belongs to. */
export function partitionIndex(key: string | Uint8Array, partitions: number): number {
  const writer = key.length <= SHORT_KEY ? scratch : new ByteWriter();
  writer.length = 0;
  if (typeof key === 'string') writer.utf8(key);
  else writer.bytes(key);
  return murmur3(writer.buffer, writer.length, SEED) % partitions;
}
