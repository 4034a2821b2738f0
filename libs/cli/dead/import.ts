/** `dead import`: checks the whole file, and only then parks its messages. */
import { messageOf } from '../../core/errors.js';
import { withConnection, type BrokerTarget } from '../broker-target.js';
import { CommandError, toCommandError } from '../exit.js';
import type { Terminal } from '../terminal.js';
import { formatCount, formatNumber } from '../text.js';
import { messagesIn, readableTwice, type NumberedMessage } from './import-file.js';

/** Resolves with the number of messages that were parked or, with no `broker`, would be. */
export async function importFile(
  given: string,
  queue: string,
  broker: BrokerTarget | undefined,
  terminal: Terminal,
): Promise<number> {
  const { abortSignal } = terminal;
  const file = await readableTwice(given, abortSignal);
  const total = await check(file, queue, terminal);
  if (broker === undefined) return total;
  if (total === 0 || abortSignal.aborted) return 0;

  let count = 0;
  /** The lines that have been sent and not confirmed, in their order. */
  const open = new Set<number>();
  let lastRead = 0;
  async function* messages(): AsyncGenerator<NumberedMessage> {
    for await (const message of messagesIn(file)) {
      open.add((lastRead = message.line));
      yield message;
    }
  }
  const onParked = ({ line }: NumberedMessage) => {
    open.delete(line);
    terminal.showProgress(() => `Imported ${formatNumber(count)} of ${formatNumber(total)}…`, ++count / total);
  };
  const standing = () => `Every message before line ${[...open].at(0) ?? lastRead + 1} is parked.`;
  try {
    await withConnection(
      broker,
      ({ deadLetters }) => deadLetters.import(queue, messages(), onParked, abortSignal),
      abortSignal,
    );
  } catch (error) {
    if (lastRead === 0) throw error;
    const { exitCode } = toCommandError(error);
    throw new CommandError(terminal.signalExitCode ?? exitCode, `${messageOf(error)}\n${standing()}`);
  }
  if (count < total) terminal.log(standing());
  return count;
}

async function check(file: string, queue: string, terminal: Terminal): Promise<number> {
  let [total, foreign] = [0, 0];
  try {
    for await (const message of messagesIn(file)) {
      if (terminal.abortSignal.aborted) break;
      total++;
      if ((message.queue ?? queue) !== queue) foreign++;
      terminal.showProgress(() => `Checked ${formatCount(total, 'message')}…`);
    }
  } catch (error) {
    throw new CommandError(toCommandError(error).exitCode, `${messageOf(error)}\nNothing was imported.`);
  }
  if (foreign > 0)
    terminal.log(`Note: the file has ${formatCount(foreign, 'message')} of another queue than '${queue}'.`);
  return total;
}
