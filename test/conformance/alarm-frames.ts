/** How each protocol tells of an alarm, or (`undefined`) of its end. A real one would stop everyone on the shared broker. */
import { writeFrame } from '../../libs/amqp10/codec/frames.js';
import { ByteWriter } from '../../libs/wire/byte-writer.js';

/** connection.blocked or connection.unblocked. */
export function alarmFrame091(reason: string | undefined): Buffer {
  const method = reason === undefined ? [0, 10, 0, 61] : [0, 10, 0, 60, reason.length, ...Buffer.from(reason)];
  return Buffer.from([1, 0, 0, 0, 0, 0, method.length, ...method, 0xce]);
}

/** The flow with which RabbitMQ shuts or opens the window of an idle first session. */
export function alarmFrame10(reason: string | undefined): Buffer {
  const writer = new ByteWriter();
  const incomingWindow = reason === undefined ? 400 : 0;
  writeFrame(writer, 0, { kind: 'flow', nextIncomingId: 0, incomingWindow, nextOutgoingId: 0, outgoingWindow: 1000 });
  return writer.written();
}

export const ALARM_REASON_10 = 'a memory or disk alarm';
