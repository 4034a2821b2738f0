import { AmqpError } from '../../core/errors.js';
import {
  deadQueueName,
  DEFAULT_LIST_LIMIT,
  MAX_NAME_BYTES,
  name,
  type DeadLetters,
  type DeadLetterSelection,
  type DeadLetterOptions,
} from '../../runtime/index.js';
import type { Invocation } from '../arguments.js';
import { brokerFromUrl, withConnection, type BrokerTarget } from '../broker-target.js';
import { CommandError, EXIT_CODE, usageError } from '../exit.js';
import type { OptionValues } from '../options.js';
import type { Terminal } from '../terminal.js';
import { formatCount, printableJson } from '../text.js';
import { deadLetterJson, describeDeadLetter } from './format.js';
import { parseSelection } from './selection.js';

const PAST_TENSE = { replay: 'Replayed', purge: 'Purged' };
type Action = keyof typeof PAST_TENSE;

export async function runDeadCommand({ command, operand, values }: Invocation, terminal: Terminal): Promise<number> {
  const action = command.slice('dead '.length) as Action | 'list';
  const queue = parseQueueName(operand);
  const selection = parseSelection(values, action === 'list' ? DEFAULT_LIST_LIMIT : undefined);
  const broker = brokerFor(values);
  const needsConfirmation = action === 'purge' && !values.yes && !values['dry-run'];
  if (needsConfirmation && !terminal.isInteractive) {
    throw new CommandError(
      EXIT_CODE.purgeNotConfirmed,
      'A purge deletes for good, and there is no terminal to ask on; pass --yes',
    );
  }
  await withConnection(
    broker,
    async ({ deadLetters }) => {
      const commands = new ParkedMessageCommands(deadLetters, queue, terminal, values.json === true);
      if (action === 'list') await commands.list(selection);
      else if (values['dry-run']) await commands.dryRun(action, selection);
      else if (needsConfirmation) await commands.purgeIfConfirmed(selection, broker.connectOptions.endpoint.label);
      else await commands.execute(action, selection);
    },
    terminal.abortSignal,
  );
  return EXIT_CODE.success;
}

function parseQueueName(operand: string | undefined): string {
  if (!operand) throw usageError(`Give the work queue's name`);
  if (operand.includes('://') && operand.includes('@'))
    throw usageError(`Give the work queue's name; the URL goes after --url`);
  const problems: string[] = [];
  name(deadQueueName(operand), 'queue', problems);
  if (problems.length === 0) return operand;
  throw usageError(`A queue's name has no line break, and with '.dead' at most ${MAX_NAME_BYTES} bytes`);
}

function brokerFor(values: OptionValues): BrokerTarget {
  const url = values.url ?? process.env.AMQP_URL;
  if (!url) throw usageError('Name the broker with --url or AMQP_URL');
  const broker = brokerFromUrl(url, values.url ? '--url' : 'AMQP_URL');
  if (broker.driver.streamsOnly) throw usageError('Streams have no parked messages; give an amqp:// or amqps:// URL');
  return broker;
}

/** Lists, replays or purges one queue's parked messages. Each is handled as it arrives, and none is kept in memory. */
class ParkedMessageCommands {
  constructor(
    private readonly deadLetters: DeadLetters,
    private readonly queue: string,
    private readonly terminal: Terminal,
    private readonly asJson: boolean,
  ) {}

  async list(selection: DeadLetterSelection): Promise<void> {
    const count = await (this.asJson ? this.#printJsonArray(selection) : this.#printText(selection));
    const limitHint = count === selection.limit ? ' That is the limit; --limit all lists every one.' : '';
    if (!this.terminal.abortSignal.aborted) this.terminal.log(`Listed ${this.#describeCount(count)}.${limitHint}`);
  }

  async dryRun(action: Action, selection: DeadLetterSelection): Promise<void> {
    await this.#printSummary(action, await (this.asJson ? this.#count(selection) : this.#printText(selection)), true);
  }

  async purgeIfConfirmed(selection: DeadLetterSelection, brokerLabel: string): Promise<void> {
    const count = await this.#count(selection);
    if (count === 0 || this.terminal.abortSignal.aborted) return this.#printSummary('purge', 0, false);
    const confirmed = await this.terminal.confirm(`Delete ${this.#describeCount(count)} at ${brokerLabel} for good?`);
    // Messages parked while the prompt was open are behind the counted ones, so the limit keeps them from being
    // deleted.
    if (confirmed) return this.execute('purge', { ...selection, limit: count });
    throw new CommandError(
      this.terminal.signalExitCode ?? EXIT_CODE.purgeNotConfirmed,
      'Not confirmed; nothing was deleted',
    );
  }

  async execute(action: Action, selection: DeadLetterSelection): Promise<void> {
    let started = false;
    const callbacks = this.#sweepCallbacks(() => (started = true));
    const count = await this.deadLetters[action](this.queue, { ...selection, ...callbacks }).catch((error: unknown) => {
      if (!started || !(error instanceof AmqpError)) throw error;
      throw new CommandError(
        this.terminal.signalExitCode ?? EXIT_CODE.brokerFailed,
        `${error.message}\nThe ${action} stopped partway. What it didn't finish is still parked.`,
      );
    });
    await this.#printSummary(action, count, false);
  }

  #printText(selection: DeadLetterSelection): Promise<number> {
    return this.deadLetters.each(this.queue, { ...selection, ...this.#sweepCallbacks() }, (deadLetter) =>
      this.terminal.print(describeDeadLetter(deadLetter)),
    );
  }

  /**
   * Each element is printed only when the next one arrives, since only then is it known to need a comma. After a
   * failure, the array is left unclosed.
   */
  async #printJsonArray(selection: DeadLetterSelection): Promise<number> {
    let pendingLine: string | undefined;
    const count = await this.deadLetters.each(this.queue, { ...selection, ...this.#sweepCallbacks() }, (deadLetter) => {
      const line = pendingLine === undefined ? '[' : `${pendingLine},`;
      pendingLine = deadLetterJson(deadLetter);
      return this.terminal.print([line]);
    });
    await this.terminal.print(pendingLine === undefined ? ['[]'] : [pendingLine, ']']);
    return count;
  }

  async #count(selection: DeadLetterSelection): Promise<number> {
    const total = selection.filter ? Infinity : await this.deadLetters.count(this.queue, this.terminal.abortSignal);
    if (total < Infinity) return Math.min(total, selection.limit ?? total);
    return this.deadLetters.each(this.queue, { ...selection, ...this.#sweepCallbacks() }, () => undefined);
  }

  #printSummary(action: Action, count: number, dryRun: boolean): Promise<void> {
    const { queue, terminal } = this;
    const interrupted = terminal.signalExitCode !== undefined;
    if (this.asJson) return terminal.print([printableJson({ action, queue, count, dryRun, interrupted })]);
    const verb = dryRun ? `Would ${action}` : PAST_TENSE[action];
    return terminal.print([`${verb} ${this.#describeCount(count)}${interrupted ? ', and was interrupted' : ''}.`]);
  }

  #describeCount(count: number): string {
    return `${formatCount(count, 'parked message')} of '${this.queue}'`;
  }

  #sweepCallbacks(onTaken?: () => void): DeadLetterOptions {
    const { terminal } = this;
    return {
      signal: terminal.abortSignal,
      onProgress: ({ read: taken, total = Infinity }) => {
        onTaken?.();
        terminal.showProgress(
          () =>
            `Read ${taken.toLocaleString('en-US')}${total < Infinity ? ` of ${total.toLocaleString('en-US')}` : ''}…`,
        );
      },
    };
  }
}
