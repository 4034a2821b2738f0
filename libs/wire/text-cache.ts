const SLOTS = 1024;
const LONGEST = 96;

/** ASCII only, so that a text's characters can be compared with bytes. A newcomer replaces its slot's text. */
const texts = new Array<string>(SLOTS).fill('');

/** Decodes UTF-8. Routing keys and header names repeat, and recognising one costs less than making a string. */
export function internText(buffer: Buffer, start: number, end: number): string {
  const size = end - start;
  if (size === 0) return '';
  if (size > LONGEST) return buffer.toString('utf8', start, end);

  let hash = size;
  let bits = 0;
  for (let at = start; at < end; at++) {
    hash = (Math.imul(hash, 31) + buffer[at]) | 0;
    bits |= buffer[at];
  }
  if (bits > 0x7f) return buffer.toString('utf8', start, end);

  const slot = (hash ^ (hash >>> 15)) & (SLOTS - 1);
  if (!isAsciiOf(texts[slot], buffer, start, size)) texts[slot] = buffer.toString('latin1', start, end);
  return texts[slot];
}

/** Whether `size` bytes from `start` are ASCII and spell `text`. */
export function isAsciiOf(text: string, buffer: Buffer, start: number, size: number): boolean {
  if (text.length !== size) return false;
  for (let index = 0; index < size; index++) {
    const byte = buffer[start + index];
    if (byte > 0x7f || byte !== text.charCodeAt(index)) return false;
  }
  return true;
}
