/** The least that a client can do: each message is frames that were encoded once, and a promise of its confirm. */
import { keysOf } from '../../messages.mjs';
import { BareChannel, headOf, short } from './channel.mjs';

const [CONTENT_TYPE, DELIVERY_MODE] = [0x8000, 0x1000];
const LARGE_BYTES = 64 * 1024;

export async function open(job) {
  const { send, close } = await openPublisher(job);
  return { confirm: (_key, body, done, fail) => new Promise((resolve) => send(body, resolve)).then(done, fail), close };
}

/** `send(body, onConfirm)` */
export async function openPublisher(job) {
  const channel = await BareChannel.open(job.url);
  await channel.selectConfirms();
  const properties = job.json ? [CONTENT_TYPE | DELIVERY_MODE, short('application/json'), [2]] : [DELIVERY_MODE, [2]];
  const head = headOf(job.exchange, keysOf(job)[0], job.bodyBytes, ...properties);
  // One queue confirms in the order sent.
  const waiting = new Array(job.window + 1).fill(undefined);
  let [sent, confirmed] = [0, 0];
  channel.onConfirm = (tag) => {
    while (confirmed < tag) waiting[++confirmed % waiting.length]();
  };
  return {
    send(body, onConfirm) {
      waiting[++sent % waiting.length] = onConfirm;
      if (body.length > LARGE_BYTES) channel.publishLarge(head, body);
      else channel.publish(head, body);
    },
    close: () => channel.close(),
  };
}
