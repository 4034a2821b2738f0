import { AmqpError } from '../../core/errors.js';
import {
  deadQueueName,
  DEFAULT_LIST_LIMIT,
  MAX_NAME_BYTES,
  name,
  type DeadLetters,
  type DeadLetterSelection,
  type SweepWatch,
} from '../../runtime/index.js';
import type { Invocation } from '../arguments.js';
import { brokerAt, connected, type Broker } from '../broker.js';
import { EXIT, Failure, usageError } from '../exit.js';
import type { Values } from '../options.js';
import type { Terminal } from '../terminal.js';
import { counted, json } from '../text.js';
import { describeLetter, letterJson } from './letters.js';
import { selectionOf } from './selection.js';

const DONE = { replay: 'Replayed', purge: 'Purged' };
type Change = keyof typeof DONE;

export async function runDead({ command, operand, values }: Invocation, terminal: Terminal): Promise<number> {
  const verb = command.slice('dead '.length) as Change | 'list';
  const queue = queueOf(operand);
  const selection = selectionOf(values, verb === 'list' ? DEFAULT_LIST_LIMIT : undefined);
  const broker = brokerFor(values);
  const asks = verb === 'purge' && !values.yes && !values['dry-run'];
  if (asks && !terminal.canAsk) {
    throw new Failure(EXIT.unconfirmed, 'A purge deletes for good, and there is no terminal to ask on; pass --yes');
  }
  await connected(broker, async ({ deadLetters }) => {
    const parked = new Parked(deadLetters, queue, terminal, values.json === true);
    if (verb === 'list') await parked.list(selection);
    else if (values['dry-run']) await parked.rehearse(verb, selection);
    else if (asks) await parked.purgeIfConfirmed(selection, broker.first.endpoint.label);
    else await parked.change(verb, selection);
  });
  return EXIT.done;
}

function queueOf(operand: string | undefined): string {
  if (!operand) throw usageError(`Give the work queue's name`);
  if (operand.includes('://') && operand.includes('@'))
    throw usageError(`Give the work queue's name; the URL goes after --url`);
  const problems: string[] = [];
  name(deadQueueName(operand), 'queue', problems);
  if (problems.length === 0) return operand;
  throw usageError(`A queue's name has no line break, and with '.dead' at most ${MAX_NAME_BYTES} bytes`);
}

function brokerFor(values: Values): Broker {
  const url = values.url ?? process.env.AMQP_URL;
  if (!url) throw usageError('Name the broker with --url or AMQP_URL');
  const broker = brokerAt(url, values.url ? '--url' : 'AMQP_URL');
  if (broker.driver.streamsOnly) throw usageError('Streams have no parked messages; give an amqp:// or amqps:// URL');
  return broker;
}

/** One queue's parked messages. Each is printed, moved or dropped as it comes, and none is kept. */
class Parked {
  constructor(
    private readonly deadLetters: DeadLetters,
    private readonly queue: string,
    private readonly terminal: Terminal,
    private readonly asJson: boolean,
  ) {}

  async list(selection: DeadLetterSelection): Promise<void> {
    const count = await (this.asJson ? this.#printArray(selection) : this.#printText(selection));
    const more = count === selection.limit ? ' That is the limit; --limit all lists every one.' : '';
    if (!this.terminal.signal.aborted) this.terminal.note(`Listed ${this.#messages(count)}.${more}`);
  }

  async rehearse(verb: Change, selection: DeadLetterSelection): Promise<void> {
    await this.#report(verb, await (this.asJson ? this.#count(selection) : this.#printText(selection)), true);
  }

  async purgeIfConfirmed(selection: DeadLetterSelection, where: string): Promise<void> {
    const count = await this.#count(selection);
    if (count === 0 || this.terminal.signal.aborted) return this.#report('purge', 0, false);
    const confirmed = await this.terminal.confirm(`Delete ${this.#messages(count)} at ${where} for good?`);
    // What was parked while the question stood lies behind these, and stays.
    if (confirmed) return this.change('purge', { ...selection, limit: count });
    throw new Failure(this.terminal.interruption ?? EXIT.unconfirmed, 'Not confirmed; nothing was deleted');
  }

  async change(verb: Change, selection: DeadLetterSelection): Promise<void> {
    let begun = false;
    const watch = this.#watch(() => (begun = true));
    const count = await this.deadLetters[verb](this.queue, selection, watch).catch((error: unknown) => {
      if (!begun || !(error instanceof AmqpError)) throw error;
      throw new Failure(
        EXIT.broker,
        `${error.message}\nThe ${verb} stopped partway. What it didn't finish is still parked.`,
      );
    });
    await this.#report(verb, count, false);
  }

  #printText(selection: DeadLetterSelection): Promise<number> {
    return this.deadLetters.each(
      this.queue,
      selection,
      (letter) => this.terminal.print(describeLetter(letter)),
      this.#watch(),
    );
  }

  /** A line is held until the next one shows whether it needs a comma. After a failure the array stays open. */
  async #printArray(selection: DeadLetterSelection): Promise<number> {
    let held: string | undefined;
    const count = await this.deadLetters.each(
      this.queue,
      selection,
      (letter) => {
        const line = held === undefined ? '[' : `${held},`;
        held = letterJson(letter);
        return this.terminal.print([line]);
      },
      this.#watch(),
    );
    await this.terminal.print(held === undefined ? ['[]'] : [held, ']']);
    return count;
  }

  async #count(selection: DeadLetterSelection): Promise<number> {
    const all = selection.filter ? Infinity : await this.deadLetters.count(this.queue);
    if (all < Infinity) return Math.min(all, selection.limit ?? all);
    return this.deadLetters.each(this.queue, selection, () => undefined, this.#watch());
  }

  #report(action: Change, count: number, dryRun: boolean): Promise<void> {
    const { queue, terminal } = this;
    const interrupted = terminal.interruption !== undefined;
    if (this.asJson) return terminal.print([json({ action, queue, count, dryRun, interrupted })]);
    const done = dryRun ? `Would ${action}` : DONE[action];
    return terminal.print([`${done} ${this.#messages(count)}${interrupted ? ', and was interrupted' : ''}.`]);
  }

  #messages(count: number): string {
    return `${counted(count, 'parked message')} of '${this.queue}'`;
  }

  #watch(onTaken?: () => void): SweepWatch {
    const { terminal } = this;
    return {
      signal: terminal.signal,
      onTaken: (taken, total) => {
        onTaken?.();
        terminal.progress(
          () =>
            `Read ${taken.toLocaleString('en-US')}${total < Infinity ? ` of ${total.toLocaleString('en-US')}` : ''}…`,
        );
      },
      onHandBack: () => terminal.status('Putting back those that stay, in their order…'),
    };
  }
}
