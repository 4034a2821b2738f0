/** Names and messages come from anyone, so what is printed passes through here. */
import { isTypedValue } from '../core/field-value.js';

/** Control characters, invisible ones such as the bidi marks, and halves of a surrogate pair. */
const UNPRINTABLE = /[\p{Cc}\p{Cf}\p{Zl}\p{Zp}\p{Cs}]/gu;

/** One line that can't steer a terminal. The escapes are JSON's. */
export function plain(text: string): string {
  return text.replace(UNPRINTABLE, (char) => (char === '\n' ? '\\n' : char.split('').map(escapeUnit).join('')));
}

function escapeUnit(unit: string): string {
  return `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`;
}

/** JSON that is safe to print, and parses to the same text. */
export function json(value: unknown, indent?: number): string {
  return JSON.stringify(value, jsonValue, indent).split('\n').map(plain).join('\n');
}

function jsonValue(this: Record<string, unknown>, key: string, converted: unknown): unknown {
  // A Buffer's `toJSON` has run by now, so the original is read from its holder.
  const original = this[key];
  const value = isTypedValue(original) ? original.value : original;
  if (value instanceof Uint8Array) return { base64: Buffer.from(value).toString('base64') };
  if (typeof value === 'bigint') return Number.isSafeInteger(Number(value)) ? Number(value) : String(value);
  return isTypedValue(original) ? value : converted;
}

/** Up to the line's last `@`, since the password in a malformed URL may hold anything. */
export function withoutPasswords(line: string): string {
  const start = line.indexOf('://') + '://'.length;
  const end = line.lastIndexOf('@');
  const masked = line.includes('://') && end > start ? `${line.slice(0, start)}***${line.slice(end)}` : line;
  return masked.replace(/([?&]password=)\S*/g, '$1***');
}

export function counted(count: number, noun: string): string {
  return `${count.toLocaleString('en-US')} ${noun}${count === 1 ? '' : 's'}`;
}
