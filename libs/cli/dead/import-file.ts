/** Reads an export file for `dead import`. */
import { createReadStream, createWriteStream, mkdtempSync, rmSync, statSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { writeContentHeader } from '../../amqp091/codec/properties.js';
import { messageOf, orElse } from '../../core/errors.js';
import { DEFAULT_LIMITS, MIB } from '../../core/message.js';
import { readExportLine, type ImportedMessage } from '../../runtime/index.js';
import { ByteWriter } from '../../wire/byte-writer.js';
import { Unencodable } from '../../wire/unencodable.js';
import { CommandError, EXIT_CODE } from '../exit.js';

/** Holds the largest body that a broker takes, in base64. */
const MAX_LINE_BYTES = 192 * MIB;
/** A message's properties must fit one frame, and RabbitMQ's have this size. */
const MAX_HEADER_FRAME_BYTES = 131_072;
const [LF, CR] = [0x0a, 0x0d];
const UTF8 = new TextDecoder('utf-8', { fatal: true });

export interface NumberedMessage extends ImportedMessage {
  readonly line: number;
}

/** The file is read twice, so a pipe is first saved to a temporary one. `-` is stdin. */
export async function readableTwice(file: string, signal: AbortSignal): Promise<string> {
  try {
    if (file !== '-' && statSync(file).isFile()) return file;
    const folder = mkdtempSync(join(tmpdir(), 'amqp-kit-'));
    process.once('exit', () => rmSync(folder, { recursive: true, force: true }));
    const copy = join(folder, 'import.jsonl');
    await pipeline(file === '-' ? process.stdin : createReadStream(file), createWriteStream(copy), { signal });
    return copy;
  } catch (error) {
    throw signal.aborted ? new CommandError(EXIT_CODE.SIGINT, 'Nothing was imported') : unreadable(error);
  }
}

/** Throws at the first line that is wrong. Blank lines are skipped. */
export async function* messagesIn(file: string): AsyncGenerator<NumberedMessage> {
  let line = 0;
  for await (const bytes of linesOf(file)) {
    const place = `Line ${++line}`;
    const text = bytes.includes(0) ? undefined : orElse(() => UTF8.decode(bytes), undefined);
    if (text === undefined) throw badFile(`${place}: it is not UTF-8 text; save the file as UTF-8`);
    if (text.trim() !== '') yield { ...readMessage(text.trim(), place), line };
  }
}

function readMessage(text: string, place: string): ImportedMessage {
  try {
    const message = readExportLine(text, place);
    const writer = new ByteWriter(Buffer.allocUnsafe(1_024));
    if (writeContentHeader(writer, 0, 0, message.properties, DEFAULT_LIMITS.maxNesting) <= MAX_HEADER_FRAME_BYTES)
      return message;
  } catch (error) {
    throw badFile(error instanceof Unencodable ? `${place}: ${error.path} ${error.message}` : messageOf(error));
  }
  throw badFile(`${place}: its headers have more than ${MAX_HEADER_FRAME_BYTES} bytes`);
}

/** Lines end in LF, CRLF or CR. Each is decoded by itself, so that an error can name it. */
async function* linesOf(file: string): AsyncGenerator<Buffer> {
  let parts: Buffer[] = [];
  let size = 0;
  let previous: number | undefined;
  for await (const chunk of chunksOf(file)) {
    let start = 0;
    for (let index = 0; index < chunk.length; previous = chunk[index++]) {
      if (chunk[index] !== LF && chunk[index] !== CR) continue;
      if (chunk[index] === CR || previous !== CR) yield Buffer.concat([...parts, chunk.subarray(start, index)]);
      [parts, size, start] = [[], 0, index + 1];
    }
    parts.push(chunk.subarray(start));
    if ((size += chunk.length - start) > MAX_LINE_BYTES) throw badFile(`A line has over ${MAX_LINE_BYTES / MIB} MiB`);
  }
  yield Buffer.concat(parts);
}

async function* chunksOf(file: string): AsyncGenerator<Buffer> {
  try {
    yield* createReadStream(file);
  } catch (error) {
    throw unreadable(error);
  }
}

function unreadable(error: unknown): CommandError {
  return badFile(`Can't read the file: ${messageOf(error)}`);
}

function badFile(problem: string): CommandError {
  return new CommandError(EXIT_CODE.badFile, problem);
}
