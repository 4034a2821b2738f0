/** Makes text safe to print. Names and messages are untrusted, so all output goes through these functions. */
import { isTypedValue } from '../core/field-value.js';

/** Control characters, invisible characters such as bidi marks, and unpaired surrogates. */
const UNPRINTABLE = /[\p{Cc}\p{Cf}\p{Zl}\p{Zp}\p{Cs}]/gu;

/** Returns a single line that can't control a terminal. Uses JSON's escape sequences. */
export function escapeUnprintable(text: string): string {
  return text.replace(UNPRINTABLE, (char) => (char === '\n' ? '\\n' : char.split('').map(escapeCodeUnit).join('')));
}

function escapeCodeUnit(unit: string): string {
  return `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`;
}

/** JSON with unprintable characters escaped. Parsing it gives the original strings back. */
export function printableJson(value: unknown, indent?: number): string {
  return JSON.stringify(value, jsonReplacer, indent).split('\n').map(escapeUnprintable).join('\n');
}

function jsonReplacer(this: Record<string, unknown>, key: string, converted: unknown): unknown {
  // A Buffer's `toJSON` has already run on `converted`, so read the original from the parent object.
  const original = this[key];
  const value = isTypedValue(original) ? original.value : original;
  if (value instanceof Uint8Array) return { base64: Buffer.from(value).toString('base64') };
  if (typeof value === 'bigint') return Number.isSafeInteger(Number(value)) ? Number(value) : String(value);
  return isTypedValue(original) ? value : converted;
}

/**
 * Masks everything from `://` to the line's last `@`, since the password in a malformed URL may contain any character.
 * Also masks `password=` query parameters.
 */
export function maskPasswords(line: string): string {
  const start = line.indexOf('://') + '://'.length;
  const end = line.lastIndexOf('@');
  const masked = line.includes('://') && end > start ? `${line.slice(0, start)}***${line.slice(end)}` : line;
  return masked.replace(/([?&]password=)\S*/g, '$1***');
}

export function formatNumber(count: number): string {
  return count.toLocaleString('en-US');
}

/** The first column is set to the left, and the others to the right. */
export function formatTable(rows: readonly (readonly string[])[]): string[] {
  const widths = rows[0].map((_, column) => Math.max(...rows.map((row) => row[column].length)));
  const pad = (cell: string, column: number) => cell[column === 0 ? 'padEnd' : 'padStart'](widths[column]);
  return rows.map((row) => row.map(pad).join('  ').trimEnd());
}

export function formatCount(count: number, noun: string): string {
  return `${formatNumber(count)} ${noun}${count === 1 ? '' : 's'}`;
}
