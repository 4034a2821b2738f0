import { connect } from 'nestjs-amqp-kit/client';
import { latch, range, startJobs } from '../support/handlers.js';
import { until } from '../support/wait.js';
import { name, type Scene } from './scene.js';

export function alarmTests(scene: Scene): void {
  const setWatermark = (share: string) => scene.broker.ctl('set_vm_memory_high_watermark', share);

  it('blocks publishers until it clears, and neither consumers nor a shutdown', async () => {
    const { url } = scene.broker;
    const queue = name('jobs');
    const { open, opened } = latch();
    const leaving = await startJobs({ queue: name('jobs'), retry: false }, undefined, { url, shutdownTimeoutMs: 100 });
    const jobs = await startJobs({ queue, retry: false, prefetch: 1 }, () => opened, { url });
    await Promise.all(range(5).map((n) => jobs.publisher.sendToQueue(queue, n)));
    const reasons = [];
    // The held publishes outlast a run of rabbitmqctl, which starts a whole Erlang VM.
    const timeoutMs = 120_000;
    const client = await connect(url, { timeoutMs, onBlocked: (reason) => reasons.push(reason) });
    const channel = await client.channel({ confirm: true });

    await setWatermark('0');
    const probe = { mandatory: false, timeoutMs: 50 };
    for (const { publisher, connection } of [jobs, leaving]) {
      await until(
        () =>
          publisher.sendToQueue('nowhere', 0, probe).then(
            () => false,
            () => connection.status === 'blocked',
          ),
        'the block',
      );
    }
    const held = [
      jobs.publisher.sendToQueue(queue, 5, { timeoutMs }),
      channel.publishConfirmed('', 'nowhere', 'a', { mandatory: false }),
    ];
    await until(() => client.blockedBy, 'the client to be blocked');
    open();
    await jobs.reaches('handled', 5);
    expect(jobs.health.check('amqp').amqp).toMatchObject({
      status: 'down',
      message: expect.stringContaining('low on memory'),
    });
    expect(jobs.health.live('amqp').amqp.status).toBe('up');
    await leaving.app.close();

    await setWatermark('0.6');
    await Promise.all(held);
    await jobs.becomes('ready');
    await until(() => reasons.length === 2, 'the client to be unblocked');
    expect(reasons).toEqual(['low on memory', undefined]);
    await client.close();
  });
}
