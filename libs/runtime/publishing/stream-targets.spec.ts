import { PendingPublish } from './pending-publish.js';
import { PublishingIds } from './stream-targets.js';

function send(ids: PublishingIds, publishingId: bigint): PendingPublish {
  const message = Object.assign(new PendingPublish('', 'stream', '', {}, true, true, () => undefined), {
    publishingId,
  });
  ids.stamp(message);
  ids.onSent(message);
  message.state = 'sent';
  return message;
}

describe('the latest publishing id', () => {
  it('is refused for another message while it is in flight, and once it is confirmed', () => {
    const ids = new PublishingIds();
    const first = send(ids, 5n);
    expect(() => send(ids, 5n)).toThrow('Ids must rise');
    ids.onConfirmed(first);
    first.state = 'settled';
    expect(() => send(ids, 5n)).toThrow('Ids must rise');
  });

  it('may be tried again after its deadline, even if its confirm came late', () => {
    const ids = new PublishingIds();
    const first = send(ids, 5n);
    first.state = 'settled';
    ids.onConfirmed(first);
    expect(send(ids, 5n).publishingId).toBe(5n);
  });
});
