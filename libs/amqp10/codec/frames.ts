/** Frames, section 2.3. Transfers and dispositions come with every message, so they bypass the table. */
import { type ByteReader, malformed } from '../../wire/byte-reader.js';
import type { ByteWriter } from '../../wire/byte-writer.js';
import { type Composite, COMPOSITES, type DeliveryState, STATES } from './composite-table.js';
import { readComposite, readDescriptor, writeComposite } from './composites.js';
import { Code } from './types.js';
import { enterList, leave, readBooleanField, readUintField, skipField } from './value-reader.js';
import { beginCompound, endCompound, writeBoolean, writeDescriptor, writeUint } from './value-writer.js';

export const AMQP_HEADER = Buffer.from('AMQP\x00\x01\x00\x00', 'latin1');
export const SASL_HEADER = Buffer.from('AMQP\x03\x01\x00\x00', 'latin1');
export const EMPTY_FRAME = Buffer.of(0, 0, 0, 8, 2, 0, 0, 0);

export const FRAME_HEAD_BYTES = 8;
/** The most that `beginTransfer` writes. */
export const TRANSFER_BYTES = 33;

export const TRANSFER = COMPOSITES.transfer[0];
export const DISPOSITION = COMPOSITES.disposition[0];

const AMQP_FRAME = 0;
const SASL_FRAME = 1;
const ACCEPTED: DeliveryState = { kind: 'accepted' };

function beginFrame(writer: ByteWriter, type: number, channel: number): number {
  const start = writer.skip(FRAME_HEAD_BYTES);
  writer.uint32At(start + 4, (2 << 24) | (type << 16) | channel);
  return start;
}

export function endFrame(writer: ByteWriter, start: number): void {
  writer.uint32At(start, writer.length - start);
}

export function writeFrame(writer: ByteWriter, channel: number, body: Composite): void {
  const start = beginFrame(writer, body.kind.startsWith('sasl-') ? SASL_FRAME : AMQP_FRAME, channel);
  writeComposite(writer, body);
  endFrame(writer, start);
}

/** The payload follows, and then `endFrame` with the result. The delivery's id is also its tag. */
export function beginTransfer(
  writer: ByteWriter,
  channel: number,
  handle: number,
  deliveryId: number,
  settled: boolean,
  more: boolean,
): number {
  const start = beginFrame(writer, AMQP_FRAME, channel);
  writeDescriptor(writer, TRANSFER);
  const list = beginCompound(writer);
  writeUint(writer, handle);
  writeUint(writer, deliveryId);
  writer.uint16((Code.binary8 << 8) | 4);
  writer.uint32(deliveryId);
  writer.uint8(Code.uint0);
  writeBoolean(writer, settled);
  writeBoolean(writer, more);
  endCompound(writer, list, Code.list8, 6);
  return start;
}

export type PlainOutcome = 'accepted' | 'released' | 'rejected';

/** A receiver's settlement of the deliveries from `first` to `last`. */
export function writeDisposition(
  writer: ByteWriter,
  channel: number,
  first: number,
  last: number,
  outcome: PlainOutcome,
): void {
  const start = beginFrame(writer, AMQP_FRAME, channel);
  writeDescriptor(writer, DISPOSITION);
  const list = beginCompound(writer);
  writer.uint8(Code.true);
  writeUint(writer, first);
  writeUint(writer, last);
  writer.uint8(Code.true);
  writeDescriptor(writer, COMPOSITES[outcome][0]);
  writer.uint8(Code.list0);
  endCompound(writer, list, Code.list8, 5);
  endFrame(writer, start);
}

function mandatory<T>(value: T | undefined, name: string): T {
  if (value === undefined) throw malformed(`${name} is missing`);
  return value;
}

/** The fields of a transfer that a receiver needs. One instance is filled again for every frame. */
export class Transfer {
  handle = 0;
  deliveryId: number | undefined = undefined;
  settled = false;
  more = false;
  aborted = false;
  /** Where the encoded delivery tag starts in the frame's buffer, or -1. */
  tagAt = 0;

  /** Starts behind the descriptor, and leaves the reader at the payload. */
  read(reader: ByteReader): this {
    const { end } = reader;
    enterList(reader);
    this.handle = mandatory(readUintField(reader), 'transfer.handle');
    this.deliveryId = readUintField(reader);
    this.tagAt = reader.remaining > 0 ? reader.offset : -1;
    skipField(reader); // delivery-tag
    skipField(reader); // message-format
    this.settled = readBooleanField(reader) ?? false;
    this.more = readBooleanField(reader) ?? false;
    skipField(reader); // rcv-settle-mode
    skipField(reader); // state
    skipField(reader); // resume
    this.aborted = readBooleanField(reader) ?? false;
    leave(reader, end);
    return this;
  }
}

/** As `Transfer`, for a disposition. */
export class Disposition {
  role = false;
  first = 0;
  last = 0;
  settled = false;
  state: DeliveryState | undefined = undefined;

  read(reader: ByteReader): this {
    const { end } = reader;
    enterList(reader);
    this.role = mandatory(readBooleanField(reader), 'disposition.role');
    this.first = mandatory(readUintField(reader), 'disposition.first');
    this.last = readUintField(reader) ?? this.first;
    this.settled = readBooleanField(reader) ?? false;
    this.state = reader.remaining > 0 && reader.buffer[reader.offset] !== Code.null ? readState(reader) : undefined;
    leave(reader, end);
    return this;
  }
}

function readState(reader: ByteReader): DeliveryState {
  const code = readDescriptor(reader);
  if (code === COMPOSITES.accepted[0]) return ACCEPTED;
  const state = readComposite(reader, code);
  if (!STATES.some((kind) => kind === state.kind)) throw malformed(`${state.kind} is not a delivery's state`);
  return state as DeliveryState;
}
