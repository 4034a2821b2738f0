import { describeBroker, uniqueName } from '../support/broker.js';
import { failure, open, readyCount, scene, takeAll, texts, untilReady, withCode } from './scene.js';

describeBroker('topology', () => {
  it('routes through bindings of exchanges and queues, until they are undone', async () => {
    const { channel, queue } = await scene();
    const [outer, inner] = [uniqueName('outer'), uniqueName('inner')];
    const match = { arguments: { 'x-match': 'all', region: 'eu' } };
    const send = (exchange: string) => channel.publishConfirmed(exchange, 'a.b', 'x', { headers: { region: 'eu' } });
    await channel.exchangeDeclare(outer, 'topic');
    await channel.exchangeDeclare(inner, 'headers');
    await channel.exchangeBind(inner, outer, 'a.*');
    await channel.queueBind(queue, inner, '', match);
    await send(outer);

    await channel.exchangeUnbind(inner, outer, 'a.*');
    expect(await failure(send(outer))).toMatchObject({ code: 'UNROUTABLE' });
    await send(inner);
    await channel.queueUnbind(queue, inner, '', match);
    expect(await failure(send(inner))).toMatchObject({ code: 'UNROUTABLE' });

    await channel.exchangeDelete(outer);
    expect(await failure(channel.exchangeDeclare(outer, '', { passive: true }))).toMatchObject({ code: 'NOT_FOUND' });
  });

  it('counts, purges and deletes', async () => {
    const { channel, queue } = await scene({ holding: ['a', 'b'] });
    expect(await channel.queueDeclare(queue)).toEqual({ queue, messageCount: 2, consumerCount: 0 });
    expect(await channel.queuePurge(queue)).toBe(2);
    await channel.publishConfirmed('', queue, 'c');
    expect(await channel.queueDelete(queue)).toBe(1);
  });

  it('deletes only what is empty or unused when told so', async () => {
    const { connection, channel, queue } = await scene({ holding: ['a'] });
    const exchange = uniqueName('used');
    await channel.exchangeDeclare(exchange, 'fanout');
    await channel.queueBind(queue, exchange);
    const refused = { code: 'PRECONDITION_FAILED' };
    expect(await failure((await connection.channel()).queueDelete(queue, { ifEmpty: true }))).toMatchObject(refused);
    await channel.consume(queue, () => undefined);
    expect(await failure((await connection.channel()).queueDelete(queue, { ifUnused: true }))).toMatchObject(refused);
    expect(await failure(channel.exchangeDelete(exchange, { ifUnused: true }))).toMatchObject(refused);
  });

  it('makes a named queue durable, and one that the broker names exclusive', async () => {
    const { channel, queue } = await scene();
    const { queue: own } = await channel.queueDeclare();
    expect(await failure((await (await open()).channel()).get(own))).toMatchObject({
      code: 'RESOURCE_LOCKED',
      replyCode: 405,
    });
    await channel.queueDeclare(queue, { durable: true });
    const mismatch = await failure(channel.queueDeclare(queue, { arguments: { 'x-message-ttl': 2_419_200_000 } }));
    expect(mismatch).toMatchObject(withCode('TOPOLOGY_MISMATCH', "'2419200000' of type 'long'"));
  });

  it('has no-wait variants, which keep their order among other calls', async () => {
    const { channel } = await scene();
    const [queue, outer, inner] = ['queue', 'outer', 'inner'].map(uniqueName);
    const noWait = { noWait: true };
    const results = await Promise.all([
      channel.qos(1),
      channel.queueDeclare(queue, noWait),
      channel.exchangeDeclare(outer, 'fanout', noWait),
      channel.exchangeDeclare(inner, 'fanout', noWait),
      channel.exchangeBind(inner, outer, '', noWait),
      channel.queueBind(queue, inner, '', noWait),
    ]);
    expect(results).toEqual(Array(6).fill(undefined));
    await channel.publishConfirmed(outer, '', 'a');
    await channel.queuePurge(queue, noWait);
    await untilReady(channel, queue, 0);

    await channel.exchangeUnbind(inner, outer, '', noWait);
    expect(await failure(channel.publishConfirmed(outer, '', 'b'))).toMatchObject({ code: 'UNROUTABLE' });
    await channel.exchangeDelete(outer, noWait);
    await channel.queueDelete(queue, noWait);
    expect(await failure(readyCount(channel, queue))).toMatchObject({ code: 'NOT_FOUND' });
  });

  it('shows the failure of a no-wait call in closed', async () => {
    const { channel, queue } = await scene();
    await channel.queueBind(queue, uniqueName('missing'), '', { noWait: true });
    expect(await channel.closed).toMatchObject({ code: 'NOT_FOUND' });
  });

  it('gives each of many overlapping calls its own answer', async () => {
    const { channel } = await scene();
    const names = Array.from({ length: 10 }, () => uniqueName('overlap'));
    const answers = await Promise.all(names.map((name) => channel.queueDeclare(name, { exclusive: true })));
    expect(answers.map(({ queue }) => queue)).toEqual(names);
  });

  it('closes only the channel on a refusal, and tells later calls why', async () => {
    const { connection, channel, queue } = await scene({ holding: ['a'] });
    const errors = await Promise.all([failure(channel.queueDeclare('amq.mine')), failure(channel.qos(1))]);
    expect(errors).toMatchObject([{ code: 'ACCESS_REFUSED' }, { code: 'ACCESS_REFUSED' }]);
    expect(await failure(channel.qos(1))).toMatchObject({
      code: 'CLOSED',
      replyCode: 403,
      cause: await channel.closed,
    });
    expect(texts(await takeAll(await connection.channel(), queue))).toEqual(['a']);
  });

  it.each([
    ['q'.repeat(256), {}, 'queue is 256 bytes long'],
    ['', { 'x-message-ttl': NaN }, 'arguments.x-message-ttl must be a finite number'],
    ['', { note: 'x'.repeat(200_000) }, 'a frame holds'],
  ])('refuses arguments that cannot be sent, and stays open (%#)', async (name, args, problem) => {
    const { channel, queue } = await scene();
    expect(await failure(channel.queueDeclare(name, { arguments: args }))).toMatchObject(
      withCode('PRECONDITION_FAILED', problem),
    );
    expect(await readyCount(channel, queue)).toBe(0);
  });
});
