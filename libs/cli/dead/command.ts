import { AmqpError } from '../../core/errors.js';
import {
  deadQueueName,
  DEFAULT_LIST_LIMIT,
  exportLineOf,
  MAX_NAME_BYTES,
  name,
  type DeadLetter,
  type DeadLetterOptions,
  type DeadLetters,
  type DeadLetterSelection,
} from '../../runtime/index.js';
import type { Invocation } from '../arguments.js';
import { namedBroker, withConnection, type BrokerTarget } from '../broker-target.js';
import { CommandError, EXIT_CODE, usageError } from '../exit.js';
import type { OptionValues } from '../options.js';
import type { Terminal } from '../terminal.js';
import { formatCount, formatNumber, printableJson } from '../text.js';
import { writeExportFile } from './export.js';
import { deadLetterJson, describeDeadLetter, describeGroups } from './format.js';
import { importFile } from './import.js';
import { parseRate, parseSelection } from './selection.js';

const PAST_TENSE = { replay: 'Replayed', purge: 'Purged', import: 'Imported' };
type Action = 'replay' | 'purge';

/** What a command that changes something has done. */
interface Outcome {
  readonly action: keyof typeof PAST_TENSE;
  readonly queue: string;
  readonly count: number;
  readonly dryRun: boolean;
}

export async function runDeadCommand(invocation: Invocation, terminal: Terminal): Promise<number> {
  const { command, operand, values } = invocation;
  const action = command.slice('dead '.length) as Action | 'list' | 'summary' | 'export' | 'import';
  const queue = parseQueueName(operand);
  if (action === 'import') return runImport(queue, invocation, terminal);
  const selection = parseSelection(values, action === 'list' ? DEFAULT_LIST_LIMIT : undefined);
  const ratePerSecond = parseRate(values.rate);
  const broker = brokerFor(values);
  const needsConfirmation = action === 'purge' && !values.yes && !values['dry-run'];
  if (needsConfirmation && !terminal.isInteractive) {
    throw new CommandError(
      EXIT_CODE.notConfirmed,
      'A purge deletes for good, and there is no terminal to ask on; pass --yes',
    );
  }
  await withConnection(
    broker,
    async ({ deadLetters }) => {
      const commands = new ParkedMessageCommands(deadLetters, queue, terminal, values.json === true);
      if (action === 'list') await commands.list(selection);
      else if (action === 'summary') await commands.summary(selection);
      else if (action === 'export') await commands.export(selection, values.output);
      else if (values['dry-run']) await commands.dryRun(action, selection);
      else if (needsConfirmation) await commands.purgeIfConfirmed(selection, broker.connectOptions.endpoint.label);
      else await commands.execute(action, selection, ratePerSecond);
    },
    terminal.abortSignal,
  );
  return EXIT_CODE.success;
}

async function runImport(queue: string, { secondOperand: file, values }: Invocation, terminal: Terminal) {
  if (!file) throw usageError(`Give the file to import, or - for stdin`);
  const dryRun = values['dry-run'] === true;
  const count = await importFile(file, queue, dryRun ? undefined : brokerFor(values), terminal);
  await printOutcome({ action: 'import', queue, count, dryRun }, terminal, values.json === true);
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
  const broker = namedBroker(values);
  if (broker.driver.streamsOnly) throw usageError('Streams have no parked messages; give an amqp:// or amqps:// URL');
  return broker;
}

function printOutcome(outcome: Outcome, terminal: Terminal, asJson: boolean): Promise<void> {
  const { action, queue, count, dryRun } = outcome;
  const interrupted = terminal.signalExitCode !== undefined;
  if (asJson) return terminal.print([printableJson({ ...outcome, interrupted })]);
  const verb = dryRun ? `Would ${action}` : PAST_TENSE[action];
  return terminal.print([`${verb} ${describeCount(count, queue)}${interrupted ? ', and was interrupted' : ''}.`]);
}

function describeCount(count: number, queue: string): string {
  return `${formatCount(count, 'parked message')} of '${queue}'`;
}

/** The commands that go through one queue's parked messages. Each is handled as it arrives, and none is kept in memory. */
class ParkedMessageCommands {
  #started = false;

  constructor(
    private readonly deadLetters: DeadLetters,
    private readonly queue: string,
    private readonly terminal: Terminal,
    private readonly asJson: boolean,
  ) {}

  async list(selection: DeadLetterSelection): Promise<void> {
    const count = await (this.asJson ? this.#printJsonArray(selection) : this.#printText(selection));
    const limitHint = count === selection.limit ? ' That is the limit; --limit all lists every one.' : '';
    if (!this.#aborted) this.terminal.log(`Listed ${describeCount(count, this.queue)}.${limitHint}`);
  }

  async summary(selection: DeadLetterSelection): Promise<void> {
    const { queue, terminal } = this;
    const groups = await this.deadLetters.summary(queue, this.#watched(selection), this.#onHandBack);
    const count = groups.reduce((sum, group) => sum + group.count, 0);
    const interrupted = terminal.signalExitCode !== undefined;
    if (this.asJson) return terminal.print(printableJson({ queue, count, interrupted, groups }, 2).split('\n'));
    const end = interrupted ? ', before it was interrupted' : '';
    await terminal.print([
      `${describeCount(count, queue)} in ${formatCount(groups.length, 'group')}${end}`,
      ...describeGroups(groups),
    ]);
  }

  async export(selection: DeadLetterSelection, file: string | undefined): Promise<void> {
    let count = 0;
    const produce = async (write: (line: string) => Promise<void> | void) => {
      count = await this.#each(selection, (letter) => write(exportLineOf(letter)));
      return !this.#aborted;
    };
    await (file === undefined ? produce((line) => this.terminal.print([line])) : writeExportFile(file, produce));
    if (!this.#aborted) this.terminal.log(`Exported ${describeCount(count, this.queue)}. They are still parked.`);
    else if (file !== undefined) this.terminal.log('The export was interrupted, and no file was written.');
  }

  async dryRun(action: Action, selection: DeadLetterSelection): Promise<void> {
    await this.#printOutcome(action, await (this.asJson ? this.#count(selection) : this.#printText(selection)), true);
  }

  async purgeIfConfirmed(selection: DeadLetterSelection, brokerLabel: string): Promise<void> {
    const count = await this.#count(selection);
    if (count === 0 || this.#aborted) return this.#printOutcome('purge', 0, false);
    const confirmed = await this.terminal.confirm(
      `Delete ${describeCount(count, this.queue)} at ${brokerLabel} for good?`,
    );
    // Messages parked while the prompt was open are behind the counted ones, so the limit keeps them from being
    // deleted.
    if (confirmed) return this.execute('purge', { ...selection, limit: count });
    throw new CommandError(
      this.terminal.signalExitCode ?? EXIT_CODE.notConfirmed,
      'Not confirmed; nothing was deleted',
    );
  }

  async execute(action: Action, selection: DeadLetterSelection, ratePerSecond?: number): Promise<void> {
    this.#started = false;
    const options = { ...this.#watched(selection, PAST_TENSE[action].toLowerCase()), ratePerSecond };
    const count = await this.deadLetters[action](this.queue, options, this.#onHandBack).catch((error: unknown) => {
      if (!this.#started || !(error instanceof AmqpError)) throw error;
      throw new CommandError(
        this.terminal.signalExitCode ?? EXIT_CODE.brokerFailed,
        `${error.message}\nThe ${action} stopped partway. What it didn't finish is still parked.`,
      );
    });
    await this.#printOutcome(action, count, false);
  }

  get #aborted(): boolean {
    return this.terminal.abortSignal.aborted;
  }

  #each(selection: DeadLetterSelection, visit: (letter: DeadLetter) => Promise<void> | void): Promise<number> {
    return this.deadLetters.each(this.queue, this.#watched(selection), visit, this.#onHandBack);
  }

  #printText(selection: DeadLetterSelection): Promise<number> {
    return this.#each(selection, (letter) => this.terminal.print(describeDeadLetter(letter)));
  }

  /**
   * Each element is printed only when the next one arrives, since only then is it known to need a comma. After a
   * failure, the array is left unclosed.
   */
  async #printJsonArray(selection: DeadLetterSelection): Promise<number> {
    let pendingLine: string | undefined;
    const count = await this.#each(selection, (letter) => {
      const line = pendingLine === undefined ? '[' : `${pendingLine},`;
      pendingLine = deadLetterJson(letter);
      return this.terminal.print([line]);
    });
    await this.terminal.print(pendingLine === undefined ? ['[]'] : [pendingLine, ']']);
    return count;
  }

  async #count(selection: DeadLetterSelection): Promise<number> {
    const total = selection.filter ? Infinity : await this.deadLetters.count(this.queue, this.terminal.abortSignal);
    return total < Infinity ? Math.min(total, selection.limit ?? total) : this.#each(selection, () => undefined);
  }

  #printOutcome(action: Action, count: number, dryRun: boolean): Promise<void> {
    return printOutcome({ action, queue: this.queue, count, dryRun }, this.terminal, this.asJson);
  }

  readonly #onHandBack = () => this.terminal.showStatus('Putting back those that stay, in their order…');

  #watched(selection: DeadLetterSelection, verb?: string): DeadLetterOptions {
    const { terminal } = this;
    return {
      ...selection,
      signal: terminal.abortSignal,
      onProgress: ({ read, total, count }) => {
        this.#started = true;
        const ofTotal = total === undefined ? '' : ` of ${formatNumber(total)}`;
        const done = verb === undefined ? '' : `, ${verb} ${formatNumber(count)}`;
        const fraction = total && Math.max(read / total, count / (selection.limit ?? Infinity));
        terminal.showProgress(() => `Read ${formatNumber(read)}${ofTotal}${done}…`, fraction);
      },
    };
  }
}
