/** The least that a stream's reader can do: find each record's body and parse it. It checks no chunk's CRC. */
import { BareSocket, join, sized, uint16, uint32 } from './socket.mjs';

const Key = {
  subscribe: 0x07,
  deliver: 0x08,
  credit: 0x09,
  peer: 0x11,
  sasl: 0x12,
  logIn: 0x13,
  tune: 0x14,
  open: 0x15,
};
const RESPONSE = 0x8000;
const FROM_FIRST = uint16(1);
const CHUNKS_AHEAD = 16;
/** A frame's size, key and version, the subscription's id, and the chunk's header. */
const RECORDS_AT = 57;
const RECORD_COUNT_AT = 13;
const DATA_SECTION = 0x75;
/** Set in the format code of a value whose size takes four bytes. */
const WIDE = 0x10;

const string = (text) => sized(uint16, text);
const frame = (key, ...fields) => sized(uint32, join(uint16(key), uint16(1), ...fields));
const ONE_MORE_CHUNK = frame(Key.credit, [0], uint16(1));

export async function open(job, onMessage) {
  const socket = new BareSocket();
  const answers = new Map();
  const arrivalOf = (key) => new Promise((resolve) => answers.set(key, resolve));
  const call = (key, ...fields) => {
    socket.write(frame(key, uint32(0), ...fields));
    return arrivalOf(key | RESPONSE);
  };

  function parse(input, length) {
    let at = 0;
    while (at + 4 <= length && at + 4 + input.readInt32BE(at) <= length) {
      const key = input.readUInt16BE(at + 4);
      if (key === Key.deliver) {
        for (const payload of payloadsOf(input, at)) onMessage(payload);
        socket.write(ONE_MORE_CHUNK);
      } else {
        answers.get(key)?.();
      }
      at += 4 + input.readInt32BE(at);
    }
    return at;
  }

  const address = new URL(job.url);
  await socket.connect(address, parse);
  const tuned = arrivalOf(Key.tune);
  await call(Key.peer, uint32(0));
  await call(Key.sasl);
  await call(Key.logIn, string('PLAIN'), sized(uint32, `\0${address.username}\0${address.password}`));
  await tuned;
  socket.write(frame(Key.tune | RESPONSE, uint32(0), uint32(0)));
  await call(Key.open, string('/'));
  await call(Key.subscribe, [0], string(job.queue), FROM_FIRST, uint16(CHUNKS_AHEAD), uint32(0));
  return { close: () => socket.socket.destroy() };
}

/** A section is three bytes of descriptor, a format code, a size and its content. The data section comes last. */
function payloadsOf(input, frameAt) {
  const payloads = new Array(input.readInt32BE(frameAt + RECORD_COUNT_AT));
  for (let index = 0, at = frameAt + RECORDS_AT; index < payloads.length; index++) {
    const end = at + 4 + input.readInt32BE(at);
    at += 4;
    while (input[at + 2] !== DATA_SECTION)
      at += input[at + 3] & WIDE ? 8 + input.readInt32BE(at + 4) : 5 + input[at + 4];
    payloads[index] = JSON.parse(input.utf8Slice(at + (input[at + 3] & WIDE ? 8 : 5), end));
    at = end;
  }
  return payloads;
}
