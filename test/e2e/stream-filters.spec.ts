import { randomUUID } from 'node:crypto';
import { typed, type StreamReadOptions } from 'nestjs-amqp-kit';
import { amqp10 } from 'nestjs-amqp-kit/amqp10';
import { InMemoryBroker } from 'nestjs-amqp-kit/testing';
import rhea from 'rhea';
import { startApp } from '../support/app.js';
import { brokerUrl, describeAmqp10, uniqueName } from '../support/broker.js';
import { everyDriver } from '../support/drivers.js';
import { range, startJobs } from '../support/handlers.js';
import { handlers } from '../support/inbox.js';
import { until } from '../support/wait.js';
import { useProxy } from '../support/witness.js';

type Filter = StreamReadOptions['filter'];

const URN = `urn:uuid:${randomUUID()}`;
const USER = new URL(brokerUrl).username || 'guest';

/** The options of each message, whose payload is its place here. */
const MESSAGES = [
  { appId: 'shop', messageId: 'order-1', headers: { region: 'eu-west', cents: 500, gift: true } },
  { appId: 'shop', messageId: URN, userId: USER, headers: { region: 'us-west', cents: typed('int64', 500) } },
  { appId: 'till', correlationId: 'c-7', priority: 7, headers: { region: 'eu-east', cents: 12.5, gift: false } },
  { contentType: 'application/vnd.shop+json', headers: { region: '&p:eu', cents: '500', 'order-id': 2n ** 60n } },
  {},
];

const BY_PROPERTY: [Filter, number[]][] = [
  [{ properties: { appId: 'shop' } }, [0, 1]],
  [{ properties: { messageId: URN } }, [1]],
  [{ properties: { messageId: { startsWith: 'order-' } } }, [0]],
  [{ properties: { correlationId: 'c-7' } }, [2]],
  [{ properties: { userId: USER } }, [1]],
  [{ properties: { contentType: 'application/vnd.shop+json' }, headers: {} }, [3]],
  [{ headers: { region: { startsWith: 'eu' } } }, [0, 2]],
  [{ headers: { region: { endsWith: 'west' } } }, [0, 1]],
  [{ headers: { region: '&p:eu' } }, [3]],
  [{ headers: { cents: 500 } }, [0, 1]],
  [{ headers: { cents: 12.5, gift: false } }, [2]],
  [{ headers: { 'order-id': 2n ** 60n } }, [3]],
  [{ properties: { appId: 'shop' }, headers: { region: { startsWith: 'eu' } } }, [0]],
];

const BY_SQL: [Filter, number[]][] = [
  [{ sql: `region LIKE 'eu-%' AND cents > 100` }, [0]],
  [{ sql: `properties.group_id = 'till' OR gift` }, [0, 2]],
  [{ sql: 'header.priority > 5' }, [2]],
  [{ sql: 'region IS NULL' }, [4]],
  [{ sql: '[order-id] > 0' }, [3]],
];

const streamNamed = (name: string) => ({ name, type: 'stream' }) as const;

/** Publishes the messages twice. A reader that has the second round's matches has passed all of the first. */
async function expectMatches(cases: [Filter, number[]][], writer: object, reader: object) {
  const queue = streamNamed(uniqueName('filtered'));
  const { publisher } = await startApp({ ...writer, topology: { queues: [queue] } });
  for (const options of [...MESSAGES, ...MESSAGES]) {
    await publisher.sendToQueue(queue.name, { n: MESSAGES.indexOf(options) }, options);
  }
  const seen = cases.map((): number[] => []);
  const methods = cases.map(([filter], at) => [
    `case${at}`,
    [{ queue, stream: { from: 'first', filter } }, ({ n }) => void seen[at].push(n)],
  ]);
  await startApp(reader, { providers: [handlers(Object.fromEntries(methods))] });

  const wanted = cases.map(([, numbers]) => [...numbers, ...numbers]);
  await until(() => wanted.every(({ length }, at) => seen[at].length >= length), 'the matches').finally(() =>
    expect(seen).toEqual(wanted),
  );
}

describeAmqp10(`the broker's filters on a stream`, () => {
  const proxy = useProxy();
  const over10 = { driver: amqp10() };

  it.each(everyDriver())('take exactly the matches of what $name wrote', ({ driver, url }) =>
    expectMatches([...BY_PROPERTY, ...BY_SQL], { driver, url }, over10),
  );

  it(`match another 1.0 client's subject`, async () => {
    const queue = streamNamed(uniqueName('subjects'));
    const filter = { properties: { subject: { endsWith: '.paid' } } };
    const app = await startJobs({ queue, stream: { from: 'first', filter } }, undefined, over10);
    const { hostname: host, port, password } = new URL(brokerUrl);
    const peer = rhea.create_container().connect({ host, port: +port, username: USER, password: password || 'guest' });
    const sender = peer.open_sender(`/queues/${queue.name}`);
    sender.once('sendable', () =>
      ['order.created', 'order.paid'].map((subject) => sender.send({ subject, body: subject })),
    );

    await until(() => app.calls.length > 0, 'the match').finally(() => peer.close());

    expect(app.calls.map(({ payload }) => String(payload))).toEqual(['order.paid']);
  });

  it('keep the rest off the network, and go on at the next match after a cut', async () => {
    const queue = streamNamed(uniqueName('sparse'));
    const { publisher } = await startApp({ topology: { queues: [queue] } });
    const append = (numbers: number[], padding = '') =>
      Promise.all(numbers.map((n) => publisher.sendToQueue(queue.name, { n, padding }, { headers: { n } })));
    await append(range(100), 'x'.repeat(10_000));
    const stream = { from: 'first', filter: { sql: 'n % 50 = 7' } } as const;
    const app = await startJobs({ queue, stream }, undefined, { ...over10, url: proxy().url });
    await app.reaches('handled', 2);
    expect(proxy().connections.reduce((sum, { bytes }) => sum + bytes.toClient, 0)).toBeLessThan(50_000);

    proxy().cut();
    await append([106, 107]);

    await app.reaches('handled', 3);
    expect(app.calls.map(({ payload, context }) => [payload.n, context.offset])).toEqual([
      [7, 7n],
      [57, 57n],
      [107, 101n],
    ]);
  });

  it.each(['region = ', `region == 'eu'`, `properties.nonsense = 'x'`])(
    'fail the boot when the broker drops %j, before any message is handled',
    async (sql) => {
      const queue = streamNamed(uniqueName('dropped'));
      await (await startApp({ topology: { queues: [queue] } })).publisher.sendToQueue(queue.name, 'not for it');
      const handle = jest.fn();

      const boot = startJobs({ queue, stream: { from: 'first', filter: { sql } } }, handle, over10);

      await expect(boot).rejects.toMatchObject({
        code: 'UNSUPPORTED',
        message: expect.stringMatching(/Jobs.run.*did not accept the filter.*what is wrong with the SQL/),
      });
      expect(handle).not.toHaveBeenCalled();
    },
  );

  it.each(everyDriver().filter(({ name }) => name !== 'AMQP 1.0'))(
    'fail the boot on $name',
    async ({ driver, url }) => {
      const options = { queue: streamNamed(uniqueName('unsupported')), stream: { filter: { headers: { a: 1 } } } };

      await expect(startJobs(options, undefined, { driver, url })).rejects.toMatchObject({
        code: 'UNSUPPORTED',
        message: expect.stringContaining('amqp10()'),
      });
    },
  );
});

describe(`the broker's filters, in memory`, () => {
  const boot = (stream: unknown) =>
    startJobs({ queue: streamNamed('history'), stream: stream as StreamReadOptions }, undefined, {
      driver: new InMemoryBroker(),
    });

  it('take the same matches by property', () => {
    const options = { driver: new InMemoryBroker() };
    return expectMatches(BY_PROPERTY, options, options);
  });

  it('refuse SQL', async () => {
    await expect(boot({ filter: { sql: 'a = 1' } })).rejects.toMatchObject({ code: 'UNSUPPORTED' });
  });

  it.each([
    [{ filter: {} }, 'stream.filter has no condition'],
    [{ filter: { headers: {} } }, 'stream.filter has no condition'],
    [{ filter: { sql: undefined } }, 'stream.filter.sql must be an SQL condition'],
    [{ filter: { sql: 'a = 1', headers: { a: 1 } } }, 'write it into the SQL'],
    [{ filter: { headers: { a: 1, tenant: undefined } } }, 'stream.filter.headers.tenant must be'],
    [{ filter: { headers: { a: null } } }, 'stream.filter.headers.a must be'],
    [{ filter: { headers: { a: { contains: 'b' } } } }, 'stream.filter.headers.a must be'],
    [{ filter: { headers: { 'x-tenant': 'a' } } }, 'x-tenant would match nothing'],
    [{ filter: { headers: Object.fromEntries(range(17).map((n) => [`h${n}`, n])) } }, 'at most 16'],
    [{ filter: { properties: { subject: 'a', appId: undefined } } }, 'stream.filter.properties.appId must be'],
    [{ filter: { properties: { type: 'a' } } }, `can't filter by stream.filter.properties.type`],
    [{ filter: { properties: { contentType: { endsWith: 'json' } } } }, 'contentType must be a string'],
    [{ filter: { headers: { a: 1 } }, matchUnfiltered: true }, 'stream.matchUnfiltered needs'],
  ])('refuse %j', async (stream, problem) => {
    await expect(boot(stream)).rejects.toMatchObject({
      code: 'CONFIG_INVALID',
      message: expect.stringContaining(problem),
    });
  });
});
