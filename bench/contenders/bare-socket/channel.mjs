/** One AMQP 0-9-1 channel on a connection of its own. It checks nothing, and knows only what the lanes send. */
import { BareSocket, join, sized, uint16, uint32, uint8 } from './socket.mjs';

const [METHOD, HEADER, BODY, FRAME_END] = [1, 2, 3, 0xce];
const FRAME_MAX = 131_072;
const BODY_MAX = FRAME_MAX - 8;
const idOf = (classId, methodId) => (classId << 16) | methodId;
const [DELIVER, ACK] = [idOf(60, 60), idOf(60, 80)];
const NO_TABLE = uint32(0);

export const short = (text) => sized(uint8, text);
const frame = (type, channel, payload) => join([type], uint16(channel), uint32(payload.length), payload, [FRAME_END]);
const method = (classId, methodId, ...fields) =>
  frame(METHOD, classId === 10 ? 0 : 1, join(uint16(classId), uint16(methodId), ...fields));

/** All of a publish that comes before the bytes of its body. */
export function headOf(exchange, key, size, flags, ...properties) {
  return join(
    method(60, 40, uint16(0), short(exchange), short(key), [0]),
    frame(HEADER, 1, join(uint16(60), uint16(0), uint32(0), uint32(size), uint16(flags), ...properties)),
    bodyHeadOf(Math.min(size, BODY_MAX)),
  );
}

const bodyHeadOf = (size) => join([BODY], uint16(1), uint32(size));

export class BareChannel extends BareSocket {
  /** `(tag, multiple)` */
  onConfirm;
  /** `(input, start, end)`, for a delivery's properties and then for its body. */
  onHeader;
  onBody;
  deliveryTag = 0;

  #answer;
  #toAck = 0;
  #ack = method(60, 80, uint32(0), uint32(0), [1]);

  static async open(url) {
    const channel = new BareChannel();
    const address = new URL(url);
    await channel.connect(address, channel.#parse, channel.#writeAck);
    await channel.#ask(join('AMQP', [0, 0, 9, 1]));
    const login = sized(uint32, `\0${address.username}\0${address.password}`);
    await channel.call(10, 11, NO_TABLE, short('PLAIN'), login, short('en_US'));
    channel.write(method(10, 31, uint16(1), uint32(FRAME_MAX), uint16(0)));
    await channel.call(10, 40, short('/'), short(''), [0]);
    await channel.call(20, 10, short(''));
    return channel;
  }

  call(classId, methodId, ...fields) {
    return this.#ask(method(classId, methodId, ...fields));
  }

  selectConfirms() {
    return this.call(85, 10, [0]);
  }

  async consume(queue, { prefetch = 0, noAck = false }) {
    await this.call(60, 10, uint32(0), uint16(prefetch), [0]);
    await this.call(60, 20, uint16(0), short(queue), short(''), [noAck ? 2 : 0], NO_TABLE);
  }

  /** Acks all up to the latest delivery, at the end of this turn. */
  ack() {
    this.#toAck = this.deliveryTag;
    this.requestFlush();
  }

  /** `body` is bytes or ASCII, of the size that `head` gives. Returns where in `output` the head is. */
  publish(head, body) {
    const at = this.reserve(head.length + body.length + 1);
    const { output } = this;
    output.set(head, at);
    if (typeof body === 'string') output.latin1Write(body, at + head.length, body.length);
    else output.set(body, at + head.length);
    output[at + head.length + body.length] = FRAME_END;
    return at;
  }

  /** Hands the body to the socket as it is, with no copy. */
  publishLarge(head, body) {
    const { socket } = this;
    const between = join([FRAME_END], bodyHeadOf(BODY_MAX));
    socket.cork();
    for (let at = 0; at < body.length; at += BODY_MAX) {
      const piece = body.subarray(at, at + BODY_MAX);
      if (at === 0) socket.write(head);
      else socket.write(piece.length === BODY_MAX ? between : join([FRAME_END], bodyHeadOf(piece.length)));
      socket.write(piece);
    }
    socket.write(uint8(FRAME_END));
    socket.uncork();
  }

  async close() {
    this.#writeAck();
    await this.call(20, 40, uint16(200), short(''), uint32(0));
    await this.call(10, 50, uint16(200), short(''), uint32(0));
    this.socket.destroy();
  }

  #ask(bytes) {
    this.write(bytes);
    return new Promise((resolve) => (this.#answer = resolve));
  }

  #writeAck = () => {
    if (this.#toAck === 0) return;
    this.#ack.writeUInt32BE(this.#toAck, 15);
    this.write(this.#ack);
    this.#toAck = 0;
  };

  #parse = (input, length) => {
    let at = 0;
    while (at + 7 <= length) {
      const start = at + 7;
      const end = start + input.readInt32BE(at + 3);
      if (end >= length) break;
      if (input[at] === BODY) this.onBody(input, start, end);
      else if (input[at] === HEADER) this.onHeader?.(input, start + 12, end);
      else this.#onMethod(input, start);
      at = end + 1;
    }
    return at;
  };

  #onMethod(input, at) {
    const id = input.readInt32BE(at);
    if (id === DELIVER) this.deliveryTag = input.readInt32BE(at + 9 + input[at + 4]);
    else if (id === ACK) this.onConfirm(input.readInt32BE(at + 8), input[at + 12] === 1);
    else this.#answer();
  }
}
