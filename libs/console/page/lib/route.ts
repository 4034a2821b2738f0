/** All that says what is on the screen is in the URL's fragment, so every view has a link. */
import type { QueueRef } from '../../protocol.js';
import { Store } from './store.js';

export type Params = Readonly<Record<string, string | undefined>>;

export interface Route {
  readonly screen: string;
  readonly params: Params;
}

function current(): Route {
  const [screen, ...query] = location.hash.replace(/^#\/?/, '').split('?');
  return { screen: screen || 'overview', params: Object.fromEntries(new URLSearchParams(query.join('?'))) };
}

export const route = new Store(current());
addEventListener('hashchange', () => route.set(current()));

export function linkTo(screen: string, params: Params = {}): string {
  const entries = Object.entries(params).filter((entry): entry is [string, string] => Boolean(entry[1]));
  return `#/${screen}${entries.length > 0 ? `?${new URLSearchParams(entries)}` : ''}`;
}

export function linkToQueue(screen: string, { connection, queue }: QueueRef, params: Params = {}): string {
  return linkTo(screen, { ...params, connection: connection === 'default' ? undefined : connection, queue });
}

export function isQueue({ connection = 'default', queue }: Params | QueueRef, other: QueueRef | undefined): boolean {
  return other?.connection === connection && other.queue === queue;
}

export function go(link: string): void {
  location.hash = link;
}
