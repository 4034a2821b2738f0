/** The kinds of lane that move messages through a stream. Their fixtures speak the stream protocol, at `job.url`. */
import * as peer from '../contenders/stream-client.mjs';
import { backlogOf } from '../fixtures.mjs';
import { confirming, consuming, keepInFlight } from './traffic.mjs';

const FILL_WINDOW = 2000;

export const appending = { ...confirming, fixture: (_, job) => streamFixture(job, 0, job.warmUp + job.count) };
export const replaying = { ...consuming, fixture: (_, job) => streamFixture(job, backlogOf(job), backlogOf(job)) };

/** The peer writes the backlog, so that every contender reads the same bytes, and none that we chose. */
async function streamFixture(job, backlog, expected) {
  const { queue: stream } = job;
  const admin = await peer.connectTo(job.url);
  await admin.createStream({ stream });
  const writer = await peer.open({ ...job, confirm: true, properties: 'contentType' });
  await keepInFlight({ ...job, count: backlog, window: FILL_WINDOW }, writer.confirm);
  return {
    async verify() {
      // A message that is written alone starts a chunk, whose id is its offset.
      await keepInFlight({ ...job, count: 1 }, writer.confirm);
      const found = Number((await admin.streamStatsRequest(stream)).committedChunkId);
      if (found !== expected) throw new Error(`The stream holds ${found} messages, and should hold ${expected}.`);
    },
    async remove() {
      await writer.close();
      await admin.deleteStream({ stream });
      await admin.close();
    },
  };
}
