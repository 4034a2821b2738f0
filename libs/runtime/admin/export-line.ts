/**
 * The export file, version 1: JSON Lines, with one parked message on each line. Users keep these files across upgrades, so
 * nothing here may change without a new version. See docs/stored-format.md.
 */
import { isUtf8 } from 'node:buffer';
import { isDate, isUint8Array } from 'node:util/types';
import type { OutboundProperties } from '../../core/message.js';
import { HEADER } from '../message/stored-format.js';
import { sourceOf, type DeadLetter } from './dead-letter.js';
import { base64Of, headersToJson } from './export-values.js';

export const EXPORT_VERSION = 1;

/** The line has the first two as fields of its own, and the counts are the dead queue's. */
const LEFT_OUT = [HEADER.exchange, HEADER.routingKey, 'x-delivery-count', 'x-acquired-count'];
/** What JSON leaves as it is, and an editor or a terminal might drop, obey, or take for the end of the line. */
const INVISIBLE = /[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/gu;

/** One line of JSON, without its line break. `letter` must be the very object that a listing gave. */
export function exportLineOf(letter: DeadLetter): string {
  const { message, queue } = sourceOf(letter);
  const { headers, ...properties } = message.exactProperties();
  const { body } = message;
  const line = {
    version: EXPORT_VERSION,
    queue,
    exchange: letter.exchange,
    routingKey: letter.routingKey,
    ...(isUtf8(body) ? { body: body.toString() } : { bodyBase64: base64Of(body) }),
    properties: propertiesToJson(properties),
    headers: headersToJson({ ...headers, ...Object.fromEntries(LEFT_OUT.map((name) => [name, undefined])) }),
  };
  const escape = (unit: string) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, '0')}`;
  return JSON.stringify(line).replace(INVISIBLE, (char) => char.split('').map(escape).join(''));
}

function propertiesToJson(properties: Omit<OutboundProperties, 'headers'>): Record<string, unknown> {
  const toJson = (value: unknown) => {
    if (isDate(value)) return value.toISOString();
    if (isUint8Array(value)) return { type: 'string-bytes', value: base64Of(value) };
    return typeof value === 'bigint' ? String(value) : value;
  };
  return Object.fromEntries(Object.entries(properties).map(([name, value]) => [name, toJson(value)]));
}
