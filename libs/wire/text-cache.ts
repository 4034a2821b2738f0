const SLOT_BITS = 10;
const LONGEST = 96;
/** A key is a text's bytes, four to a number. Its first number has the size, and the bytes that are left over. */
const KEY_LENGTH = 1 + LONGEST / 4;
const HASH_FACTOR = 0x9e3779b1;

/** A newcomer replaces its slot's text. */
const texts = new Array<string>(2 ** SLOT_BITS).fill('');
const keys = new Int32Array(texts.length * KEY_LENGTH);
const key = new Int32Array(KEY_LENGTH);

/** Decodes UTF-8. Routing keys and header names repeat, and recognising one costs less than making a string. */
export function internText(buffer: Buffer, start: number, end: number): string {
  const size = end - start;
  if (size === 0) return '';
  if (size > LONGEST) return buffer.toString('utf8', start, end);

  let at = start;
  let rest = 0;
  while ((end - at) & 3) rest = (rest << 8) | buffer[at++];
  let hash = Math.imul((key[0] = rest | (size << 24)), HASH_FACTOR);
  let length = 1;
  for (; at < end; at += 4) {
    const four = buffer[at] | (buffer[at + 1] << 8) | (buffer[at + 2] << 16) | (buffer[at + 3] << 24);
    hash = Math.imul(hash ^ (key[length++] = four), HASH_FACTOR);
  }

  const slot = hash >>> (32 - SLOT_BITS);
  const stored = slot * KEY_LENGTH;
  let same = 0;
  while (same < length && keys[stored + same] === key[same]) same++;
  if (same === length) return texts[slot];
  for (; same < length; same++) keys[stored + same] = key[same];
  return (texts[slot] = buffer.toString('utf8', start, end));
}
