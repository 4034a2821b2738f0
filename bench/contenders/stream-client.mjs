import { randomUUID } from 'node:crypto';
import { connect, Offset } from 'rabbitmq-stream-js-client';

const contentType = 'application/octet-stream';
const JSON_OPTIONS = { messageProperties: { contentType: 'application/json' } };

/** `same` is what the module fills in on every message. */
const OPTIONS = {
  none: () => undefined,
  contentType: () => ({ messageProperties: { contentType } }),
  same: () => ({ messageProperties: { contentType, messageId: randomUUID(), creationTime: new Date() } }),
};

export function connectTo(url) {
  const { hostname, port, username, password } = new URL(url);
  return connect({ hostname, port: Number(port), username, password, vhost: '/' });
}

export async function open(job, onMessage) {
  const { queue: stream } = job;
  const client = await connectTo(job.url);
  const handle = ({ content }) => onMessage(job.json ? JSON.parse(content) : content);
  if (onMessage) await client.declareConsumer({ stream, offset: Offset.first() }, handle);
  const publisher = job.confirm ? await client.declarePublisher({ stream }) : undefined;
  const optionsOf = OPTIONS[job.properties ?? 'none'];
  // Confirms come in the order sent, which spares it a map by publishing id.
  const waiting = [];
  publisher?.on('publish_confirm', (code, ids) => {
    if (code !== null) throw new Error(`A publish failed with code ${code}.`);
    for (const done of waiting.splice(0, ids.length)) done();
  });
  return {
    confirm(_key, payload, done, fail) {
      waiting.push(done);
      if (job.json) publisher.send(Buffer.from(JSON.stringify(payload)), JSON_OPTIONS).catch(fail);
      else publisher.send(payload, optionsOf()).catch(fail);
    },
    close: () => client.close(),
  };
}
