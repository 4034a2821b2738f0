import { invalidConfig, type AmqpError } from '../../core/errors.js';

export function transactionEnded(): AmqpError {
  return invalidConfig('This transaction has ended, and takes no more statements');
}

export function parametersOf(parameter: string | undefined): string[] {
  return parameter === undefined ? [] : [parameter];
}

/** Throws unless `value` has these methods. `expected` completes "… needs". */
export function expectMethods(value: unknown, methods: readonly string[], expected: string): void {
  const has = (name: string) => typeof (value as Record<string, unknown> | undefined)?.[name] === 'function';
  if (!methods.every(has)) throw invalidConfig(expected);
}

export interface PooledClient {
  release(destroy?: boolean): void;
  on(event: 'error', listener: () => void): unknown;
  off(event: 'error', listener: () => void): unknown;
}

/** Lends `use` a client of a `pg` pool. One that is lost, or that `use` discards, doesn't go back into the pool. */
export async function withClient<Client extends PooledClient, Result>(
  pool: { connect(): Promise<Client> },
  use: (client: Client, discard: () => void) => Promise<Result>,
): Promise<Result> {
  const client = await pool.connect();
  let broken = false;
  const discard = () => void (broken = true);
  // Without a listener, a connection that is lost between two statements would end the process.
  client.on('error', discard);
  try {
    return await use(client, discard);
  } finally {
    if (!broken) client.off('error', discard);
    client.release(broken);
  }
}

/** Runs `work`, and gives it a function that throws once it has settled. */
export async function whileOpen<Result>(work: (assertOpen: () => void) => Promise<Result>): Promise<Result> {
  let open = true;
  try {
    return await work(() => {
      if (!open) throw transactionEnded();
    });
  } finally {
    open = false;
  }
}

/** `handle`, with `assertOpen` called before each of its methods, and those of the members that `isPart` picks. */
export function guarded<Handle extends object>(
  handle: Handle,
  assertOpen: () => void,
  isPart?: (key: PropertyKey) => boolean,
): Handle {
  return new Proxy(handle, {
    get(target, key) {
      const value: unknown = Reflect.get(target, key);
      if (typeof value === 'object' && value !== null && isPart?.(key)) return guarded(value, assertOpen);
      if (typeof value !== 'function' || key === 'constructor') return value;
      return (...args: unknown[]): unknown => {
        assertOpen();
        return Reflect.apply(value, target, args);
      };
    },
  });
}
