/** The frames that every message needs, written out by hand. Tests hold them to the bytes that the table gives. */
import type { ByteReader } from '../../wire/byte-reader.js';
import type { ByteWriter } from '../../wire/byte-writer.js';
import { readName } from './field-reader.js';
import { writeName, writeShortString } from './field-writer.js';
import { beginFrame, BODY_FRAME, endFrame, METHOD_FRAME } from './frames.js';
import { type Args, methodId } from './method-table.js';

export const BASIC_DELIVER = methodId('basic.deliver');
export const BASIC_ACK = methodId('basic.ack');
export const BASIC_NACK = methodId('basic.nack');
const BASIC_REJECT = methodId('basic.reject');
const BASIC_PUBLISH = methodId('basic.publish');

export function writePublish(
  writer: ByteWriter,
  channel: number,
  exchange: string,
  routingKey: string,
  mandatory: boolean,
): void {
  const start = beginFrame(writer, METHOD_FRAME, channel);
  writer.uint32(BASIC_PUBLISH);
  writer.uint16(0);
  writeName(writer, exchange, 'exchange');
  writeShortString(writer, routingKey, 'routingKey');
  writer.uint8(mandatory ? 1 : 0);
  endFrame(writer, start);
}

/** Bytes `from` up to `to` of the body. A string goes whole, and `to` is its size in bytes. */
export function writeBody(
  writer: ByteWriter,
  channel: number,
  body: Uint8Array | string,
  from: number,
  to: number,
): void {
  const start = beginFrame(writer, BODY_FRAME, channel);
  if (typeof body === 'string') writer.measuredUtf8(body, to);
  else writer.bytes(body, from, to);
  endFrame(writer, start);
}

export function writeAck(writer: ByteWriter, channel: number, tag: number, multiple: boolean): void {
  writeSettlement(writer, channel, BASIC_ACK, tag, multiple ? 1 : 0);
}

export function writeNack(writer: ByteWriter, channel: number, tag: number, requeue: boolean): void {
  writeSettlement(writer, channel, BASIC_NACK, tag, requeue ? 2 : 0);
}

/** Requeues every unsettled delivery up to `tag`. */
export function writeRequeueUpTo(writer: ByteWriter, channel: number, tag: number): void {
  writeSettlement(writer, channel, BASIC_NACK, tag, 3);
}

export function writeReject(writer: ByteWriter, channel: number, tag: number, requeue: boolean): void {
  writeSettlement(writer, channel, BASIC_REJECT, tag, requeue ? 1 : 0);
}

function writeSettlement(writer: ByteWriter, channel: number, id: number, tag: number, bits: number): void {
  const start = beginFrame(writer, METHOD_FRAME, channel);
  writer.uint32(id);
  writer.int64(tag);
  writer.uint8(bits);
  endFrame(writer, start);
}

export function readDeliver(reader: ByteReader): Args<'basic.deliver'> {
  return {
    consumerTag: readName(reader),
    deliveryTag: reader.uint64(),
    redelivered: (reader.uint8() & 1) !== 0,
    exchange: readName(reader),
    routingKey: readName(reader),
  };
}
