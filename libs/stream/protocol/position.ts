import { startOfAge, type StreamPosition } from '../../core/stream.js';
import type { OffsetSpec } from '../codec/fields.js';

/** The protocol knows no ages. */
export function offsetSpecOf(position: StreamPosition): OffsetSpec {
  return typeof position === 'object' && 'age' in position ? startOfAge(position.age) : position;
}
