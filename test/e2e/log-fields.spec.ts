import { ConsoleLogger, Logger } from '@nestjs/common';
import { AmqpRpc, NonRetryableError } from 'nestjs-amqp-kit';
import { InMemoryBroker } from 'nestjs-amqp-kit/testing';
import { NativeLogger, Logger as PinoNestLogger, PinoLogger } from 'nestjs-pino';
import { never, startScene } from '../flow/scene.js';
import { startApp } from '../support/app.js';

class BankDown extends Error {
  code = 'ECONNRESET';
  request = { authorization: 'secret-token' };
}

function fail(): never {
  throw new BankDown('100%s down');
}

const error = { type: 'BankDown', code: 'ECONNRESET', message: '100%s down' };
const about = { subscription: 'Jobs.run', queue: 'jobs' };

/** What the logger has written. */
let output: string[];
const written = () => output.map((line) => JSON.parse(line)).filter(({ context }) => context === 'Amqp');

function useConsole(logger: ConsoleLogger): void {
  for (const stream of [process.stdout, process.stderr])
    jest.spyOn(stream, 'write').mockImplementation((line) => output.push(String(line)) > 0);
  Logger.overrideLogger(logger);
}

function usePino(Adapter: typeof NativeLogger | typeof PinoNestLogger): void {
  const pino = new PinoLogger({ pinoHttp: [{}, { write: (line) => void output.push(line) }] });
  Logger.overrideLogger(new Adapter(pino, {}));
}

const useJson = () => useConsole(new ConsoleLogger({ json: true }));

beforeEach(() => void (output = []));
afterEach(() => {
  jest.restoreAllMocks();
  Logger.overrideLogger(false);
});

describe.each([
  [`Nest's JSON logger`, useJson, (line) => ({ ...line.params, text: line.message, stack: line.stack })],
  ['nestjs-pino', () => usePino(PinoNestLogger), (line) => ({ ...line, text: line.msg, stack: line.err?.stack })],
  [`nestjs-pino's NativeLogger`, () => usePino(NativeLogger), (line) => ({ ...line, text: line.msg })],
])('log lines in %s', (_, use, read) => {
  it('have the fields of a retry and a parking beside their text, and nothing else of the error', async () => {
    const { send, broker } = await startScene({ retry: { delaysMs: [10] } }, fail);
    use();
    send(1);
    await broker.advance(10);

    const message = { ...about, messageId: 'id-1', error };
    expect(written().map(read)).toMatchObject([
      { ...message, type: 'retried', attempt: 1, text: expect.stringMatching(/100%s down.*Retrying in 10 ms$/) },
      {
        ...message,
        type: 'parked',
        attempt: 2,
        text: expect.stringContaining('Parking'),
        stack: expect.stringContaining('at fail'),
      },
    ]);
    expect(output.join()).not.toContain('secret-token');
  });

  it('have the fields of a breaker', async () => {
    let isDown = true;
    const { send, broker } = await startScene({ breaker: { failures: 1, openMs: 100 } }, () => isDown && fail());
    use();
    send(1);
    await broker.idle();
    isDown = false;
    await broker.advance(100);

    expect(
      written()
        .map(read)
        .filter(({ type }) => type?.startsWith('breaker')),
    ).toMatchObject([
      { ...about, type: 'breakerOpened', error, text: expect.stringContaining('has opened') },
      { ...about, type: 'breakerClosed', text: 'The breaker of Jobs.run has closed' },
    ]);
  });
});

describe('the fields of a log line', () => {
  const fields = () => written().map(({ params }) => params);

  it('show a timeout by its code', async () => {
    const { send, broker } = await startScene({ timeoutMs: 50, retry: false, deadLetter: false }, never);
    useJson();
    send(1);
    await broker.advance(50);
    expect(fields()).toMatchObject([{ type: 'discarded', messageId: 'id-1', error: { code: 'TIMEOUT' } }]);
  });

  it('show a failed request as discarded', async () => {
    class Quotes {
      @AmqpRpc({ queue: 'quotes' })
      quote() {
        fail();
      }
    }
    const { rpc } = await startApp({ driver: new InMemoryBroker() }, { providers: [Quotes] });
    useJson();
    await expect(rpc.request('', 'quotes', {})).rejects.toMatchObject({ code: 'RPC_REMOTE' });
    expect(fields()).toMatchObject([{ type: 'discarded', subscription: 'Quotes.quote', queue: 'quotes', error }]);
  });

  it('are short and escaped, whatever was thrown', async () => {
    const revoked = Proxy.revocable({}, {});
    revoked.revoke();
    const thrown = [new NonRetryableError(`\u001b${'x'.repeat(100_000)}`), 'text', { token: 'secret' }, revoked.proxy];
    const { send, broker } = await startScene({ retry: false }, (index) => {
      throw thrown[index];
    });
    useJson();
    send(0, 1, 2, 3);
    await broker.idle();

    expect(fields().map((one) => one.error)).toEqual([
      { type: 'NonRetryableError', message: `\\u001b${'x'.repeat(499)}…` },
      { type: 'String', message: 'text' },
      { type: 'Object' },
      {},
    ]);
  });

  it(`keep a subclass's own, and reach no later line`, async () => {
    class Tagged extends ConsoleLogger {
      readonly #pod = 'web-1';
      protected override getJsonLogObject(message, options) {
        return { ...super.getJsonLogObject(message, options), pod: this.#pod };
      }
    }
    const { send, broker } = await startScene({}, fail);
    useConsole(new Tagged({ json: true }));
    send(1);
    await broker.idle();
    new Logger('Amqp').log('Later');

    expect(written().map(({ pod, params }) => [pod, params?.type])).toEqual([
      ['web-1', 'retried'],
      ['web-1', undefined],
    ]);
  });

  it('are not given to any other logger', async () => {
    const { send, broker, logs } = await startScene({}, fail);
    send(1);
    await broker.idle();
    expect(logs.at(-1)).toEqual({ level: 'warn', message: expect.stringContaining('Retrying'), rest: ['Amqp'] });

    useConsole(new ConsoleLogger({ colors: false }));
    send(2);
    await broker.idle();
    expect(output).toEqual([expect.stringMatching(/\[Amqp\] Jobs.run failed .* Retrying in 1000 ms\n$/)]);
  });
});
