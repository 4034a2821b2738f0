/** Sends a message to itself with the plain client, loaded by `import` and by `require`. */
import assert from 'node:assert/strict';
import { createRequire } from 'node:module';
import * as imported from 'nestjs-amqp-kit/client';

for (const { connect } of [imported, createRequire(import.meta.url)('nestjs-amqp-kit/client')]) {
  const connection = await connect(process.env.AMQP_URL);
  const channel = await connection.channel({ confirm: true });
  await channel.queueDeclare('jobs');
  await channel.publishConfirmed('', 'jobs', 'hello');
  const delivery = await channel.get('jobs');
  assert.equal(delivery.body.toString(), 'hello');
  delivery.ack();
  await connection.close();
}
