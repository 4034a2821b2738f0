/** Where streams are, and what super streams are made of. Nothing is cached, so every reopening sees the present. */
import type { NodeAddress } from '../protocol/handshake.js';
import { answeredWith, Code, responseError } from '../protocol/responses.js';
import type { Session } from '../protocol/session.js';

export interface Members {
  readonly leader: NodeAddress;
  readonly replicas: readonly NodeAddress[];
}

async function describe(session: Session, stream: string) {
  const action = `find stream '${stream}'`;
  const { brokers, streams } = await session.calls.make('metadata', { streams: [stream] }, action);
  const found = streams.at(0);
  return { action, brokers, found, code: found?.code ?? Code.noSuchStream };
}

/** Rejects with `NOT_FOUND`, or with an error that is retryable while the stream has no leader. */
export async function membersOf(session: Session, stream: string): Promise<Members> {
  const { action, brokers, found, code } = await describe(session, stream);
  if (code !== Code.ok) throw responseError(code, action);
  const addresses = (references: readonly (number | undefined)[]) =>
    brokers.filter(({ reference }) => references.includes(reference)).map(({ host, port }) => ({ host, port }));
  const leader = addresses([found?.leader]).at(0);
  if (leader === undefined) throw responseError(Code.streamUnavailable, action);
  return { leader, replicas: addresses(found?.replicas ?? []) };
}

/** In the broker's order, which is what a key's hash indexes. A plain stream is its own only partition. */
export async function partitionsOf(session: Session, stream: string): Promise<readonly string[]> {
  const { action, code } = await describe(session, stream);
  if (code === Code.ok || code === Code.streamUnavailable) return [stream];
  const partitions = await session.calls.make('partitions', { stream }, action);
  if (partitions.length === 0) throw responseError(code, action);
  return partitions;
}

/** As `partitionsOf`, with none where there is no such stream. */
export function partitionsIfAny(session: Session, stream: string): Promise<readonly string[]> {
  return partitionsOf(session, stream).catch((error: unknown) => {
    if (answeredWith(error, Code.noSuchStream)) return [];
    throw error;
  });
}
