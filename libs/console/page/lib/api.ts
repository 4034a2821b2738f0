import type { Progress, ReadLine } from '../../protocol.js';

/** The endpoints lie below the page, wherever a prefix or a proxy has put that. */
const BASE = `${location.origin}${location.pathname.replace(/\/+$/, '')}/api`;
const TIMEOUT_MS = 15_000;
const SIGNED_OUT = 'You are no longer signed in. Reload the page';

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

export function urlOf(endpoint: string, input: object): string {
  return `${BASE}/${endpoint}?${new URLSearchParams({ q: JSON.stringify(input) })}`;
}

/** With `input` it is a POST. */
export async function call<T>(endpoint: string, input?: object): Promise<T> {
  const response = await request(endpoint, input, AbortSignal.timeout(TIMEOUT_MS));
  return (await response.json()) as T;
}

/** Reads a dead queue. The server ends its sweep when `signal` aborts. */
export async function read<T>(
  endpoint: string,
  input: object,
  signal: AbortSignal,
  onProgress: (progress: Progress) => void,
): Promise<T> {
  const response = await request(endpoint, input, signal);
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let rest = '';
  for (;;) {
    const chunk = await reader?.read().catch(() => undefined);
    if (chunk?.value === undefined) throw new Error('The connection to the server was lost');
    const lines = (rest + chunk.value).split('\n');
    rest = lines.pop() ?? '';
    for (const line of lines.filter(Boolean).map((text) => JSON.parse(text) as ReadLine<T>)) {
      if ('result' in line) return line.result;
      if ('error' in line) throw new Error(line.error);
      onProgress(line.progress);
    }
  }
}

/** The JSON goes as plain text, which an app's body parser and its limit of 100 kB leave alone. */
async function request(endpoint: string, input: object | undefined, signal: AbortSignal): Promise<Response> {
  const post = input && { method: 'POST', body: JSON.stringify(input) };
  const response = await fetch(`${BASE}/${endpoint}`, { ...post, signal, redirect: 'manual' }).catch(() => {
    throw new Error(`The server doesn't answer`);
  });
  if (response.type === 'opaqueredirect') throw new Error(SIGNED_OUT);
  if (response.ok) return response;
  // The console's own refusals have `error` alone. A guard's have Nest's `message`.
  const body = (await response.json().catch(() => null)) as { error?: unknown; message?: unknown } | null;
  if (typeof body?.error === 'string' && body.message === undefined) throw new Error(body.error);
  if (response.status === 401 || response.status === 403) throw new Error(SIGNED_OUT);
  throw new Error(`The server answered with status ${response.status}`);
}
