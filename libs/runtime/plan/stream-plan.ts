/** What is different about a handler that reads a stream. */
import { filterValuesOf } from '../options/stream-options.js';
import type { HandlerSource, QueueDeclaration } from './plan.js';

export function isStream({ spec }: QueueDeclaration): boolean {
  return spec.arguments['x-queue-type'] === 'stream';
}

export function checkStreamHandler(source: HandlerSource, queue: QueueDeclaration, note: (problem: string) => void) {
  const { stream, deadLetter, retry, exclusive, maxRedeliveries } = source.options;
  if (!isStream(queue)) {
    if (stream) note(`stream needs queue: { name, type: 'stream' }, but ${queue.label} is no stream`);
    return;
  }
  if (source.openReply || source.decode)
    note(`a stream keeps its messages, so it can't take requests or serve a transport`);
  if (deadLetter !== undefined || (typeof retry === 'object' && retry.inPlace === false)) {
    note('a stream has no retry or dead queues; retries wait in place, and stream.onFailure says what follows');
  }
  if (exclusive || maxRedeliveries !== undefined) note('exclusive and maxRedeliveries mean nothing on a stream');
  if (stream?.offsets && !stream.consumer)
    note('stream.offsets needs stream.consumer, the name to store the offset under');
  if (stream?.consumer && !stream.offsets) note('stream.consumer stores nothing without stream.offsets');
  if (stream?.singleActive && !stream.offsets)
    note('stream.singleActive needs stream.offsets, or the next reader would not know where to go on');
  const filterValues = stream && filterValuesOf(stream);
  if (filterValues?.length === 0) note('stream.filter is empty, so it would take nothing');
  for (const option of ['matchUnfiltered', 'filterHeader'] as const) {
    if (stream?.[option] !== undefined && !filterValues)
      note(`stream.${option} needs a stream.filter of filter values`);
  }
}

/** Two readers that store under one name would overwrite each other's place. */
export function checkReaders(queue: QueueDeclaration, readers: { source: HandlerSource }[], problems: string[]): void {
  const owners = new Map<string, HandlerSource>();
  for (const { source: reader } of readers) {
    const { consumer, singleActive } = reader.options.stream ?? {};
    if (consumer === undefined) continue;
    const other = owners.get(consumer);
    if (other && !(singleActive && other.options.stream?.singleActive)) {
      problems.push(
        `${other.name} and ${reader.name} both store their offset in ${queue.label} as '${consumer}'; give each its own`,
      );
    }
    owners.set(consumer, reader);
  }
}
