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
  const known = texts[slot];
  if (known.length === size) {
    let index = 0;
    while (index < size && known.charCodeAt(index) === buffer[start + index]) index++;
    if (index === size) return known;
  }
  return (texts[slot] = buffer.toString('latin1', start, end));
}
