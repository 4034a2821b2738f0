import { NotFoundException } from '@nestjs/common';
import { defineMessage } from 'nestjs-amqp-kit';
import { lastValueFrom, of, toArray } from 'rxjs';
import { z } from 'zod';
import { startApp } from '../support/app.js';
import { describeBroker, uniqueName } from '../support/broker.js';
import { useWitness } from '../support/witness.js';

describeBroker('respond()', () => {
  const witness = useWitness();

  it('answers with values, streams and errors, with no side queues, until it is cancelled', async () => {
    const queue = uniqueName('stops');
    const { connection, rpc } = await startApp();

    const subscription = await connection.respond({ queue }, (truck: number) => {
      if (truck === 0) throw new NotFoundException('no such truck');
      return of('Berlin', 'Leipzig');
    });

    expect(await rpc.request('', queue, 7)).toBe('Leipzig');
    expect(await lastValueFrom(rpc.requestStream('', queue, 7).pipe(toArray()))).toEqual(['Berlin', 'Leipzig']);
    await expect(rpc.request('', queue, 0)).rejects.toMatchObject({ code: 'RPC_REMOTE', remote: { statusCode: 404 } });
    expect(await witness.exists(`${queue}.dead`)).toBe(false);
    await subscription.cancel();
    expect((await witness.channel.checkQueue(queue)).consumerCount).toBe(0);
  });

  it(`checks a contract's request and reply`, async () => {
    const [exchange, queue] = [uniqueName('maths'), uniqueName('halves')];
    const Half = defineMessage({ exchange, routingKey: 'half', schema: z.number(), reply: z.number().int() });
    const { connection, rpc } = await startApp();

    await connection.respond(Half, { queue }, (n) => n / 2);

    expect(await rpc.request(Half, 8)).toBe(4);
    await expect(rpc.request(exchange, 'half', 'eight')).rejects.toMatchObject({ remote: { statusCode: 400 } });
    await expect(rpc.request(exchange, 'half', 7)).rejects.toMatchObject({ remote: { statusCode: 500 } });
  });

  it('refuses the options that a request cannot have', async () => {
    const { connection } = await startApp();

    await expect(connection.respond({ queue: 'unused', retry: true } as object, () => 1)).rejects.toThrow(
      'a request is answered once',
    );
  });

  it(`sends a reply as persistent if a transformer says so, and with the headers in propagate`, async () => {
    const [queue, replyTo] = [uniqueName('quotes'), uniqueName('replies')];
    const outbound = (payload, { properties }) => ((properties.deliveryMode = 2), payload);
    const { connection } = await startApp({ transformers: [{ queue, outbound }], propagate: ['tenant'] });
    await connection.respond({ queue }, () => 500);
    await witness.channel.assertQueue(replyTo);

    await witness.send('', queue, [1], { replyTo, headers: { tenant: 'north' } });

    expect((await witness.take(replyTo)).properties).toMatchObject({ deliveryMode: 2, headers: { tenant: 'north' } });
  });
});
