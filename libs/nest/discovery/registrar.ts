import type { ModuleRef } from '@nestjs/core';
import { refuse, suggest } from '../../core/schema.js';
import {
  INVALID_SETUP,
  rpcOptions,
  subscribeOptions,
  type Contract,
  type HandlerSource,
  type Runtime,
  type SubscribeOptions,
} from '../../runtime/index.js';
import type { HandlerMetadata } from '../decorators.js';
import { ContainerView } from '../internals/container.js';
import { watchLazyModules } from '../internals/lazy-modules.js';
import { checkLocalEnhancers } from '../internals/local-enhancers.js';
import { checkMetadataKeys, PAYLOAD } from '../internals/metadata-keys.js';
import { DEFAULT_CONNECTION, ENHANCER_KINDS, type AmqpModuleOptions } from '../options.js';
import { readArguments } from './arguments.js';
import { findHandlerMethods, type HandlerMethod } from './explorer.js';
import { createInvoker, type Invoker } from './invoker.js';
import { parametersOf, typeOf, type Parameters } from './parameters.js';
import { answering } from './replies.js';
import { checkValidation } from './validation.js';

interface Connection {
  readonly runtime: Runtime;
  readonly view: ContainerView;
}

type Refresh = (problems: string[]) => void;

/** Hands discovered methods to the runtimes of their connections: at boot, and as modules are loaded lazily. */
export class Registrar {
  readonly #connections = new Map<string, Connection>();
  /** The providers and instances whose handlers are registered. */
  readonly #known = new WeakSet<object>();
  /** For each handler found before the bootstrap, what reads and checks its enhancers again. */
  #refreshes: Refresh[] | undefined = [];

  constructor(
    runtimes: ReadonlyMap<string, Runtime>,
    private readonly moduleRef: ModuleRef,
    private readonly problems: string[],
  ) {
    checkMetadataKeys();
    for (const [name, runtime] of runtimes) {
      this.#connections.set(name, { runtime, view: new ContainerView(moduleRef, globalEnhancersOf(runtime)) });
    }
  }

  register(methods: readonly HandlerMethod[]): void {
    for (const [{ runtime, view }, sources] of this.#sourcesOf(methods, this.problems)) {
      runtime.consumers.add([], sources);
      noteLeftOut(runtime, view);
    }
    for (const owner of ownersOf(methods)) this.#known.add(owner);
    watchLazyModules(this.moduleRef, (modules) => this.#registerLate(findHandlerMethods(modules)));
  }

  /** Not part of `register`, since the command line loads an app without the `main.ts` that may add global enhancers. */
  checkGlobalEnhancers(): void {
    const unknown = [...this.#connections.values()].flatMap(({ view }) => view.globals.unknownClasses);
    const fix =
      'Provide it as APP_GUARD, APP_PIPE, APP_INTERCEPTOR or APP_FILTER, with useClass or useExisting if it is ' +
      'request-scoped, or pass it to app.useGlobal…() before app.init()';
    const problems = unknown.map(
      ({ name }) => `globalEnhancers lists ${name}, which is no global enhancer of this app. ${fix}`,
    );
    refuse('Invalid AmqpModule options', problems);
  }

  /** The other modules' hooks have run, and may have added enhancers. Throws `CONFIG_INVALID` if Nest would skip one. */
  onBootstrap(): void {
    const problems: string[] = [];
    for (const refresh of this.#refreshes ?? []) refresh(problems);
    this.#refreshes = undefined;
    refuse(INVALID_SETUP, problems);
  }

  /** Resolves once the new handlers consume. If one can't, none stays, and the next load of their module tries again. */
  async #registerLate(found: readonly HandlerMethod[]): Promise<void> {
    const methods = found.filter(({ wrapper, host }) => !this.#known.has(wrapper) && !this.#known.has(host));
    const problems: string[] = [];
    const handlers = [...this.#sourcesOf(methods, problems)].flatMap(([{ runtime }, sources]) =>
      sources.map((source) => ({ runtime, source })),
    );
    refuse(INVALID_SETUP, problems);
    for (const owner of ownersOf(methods)) this.#known.add(owner);

    const outcomes = await Promise.allSettled(handlers.map(({ runtime, source }) => runtime.subscribe(source)));
    const failure = outcomes.find((outcome) => outcome.status === 'rejected');
    if (failure === undefined) return;
    const started = handlers.filter((_, index) => outcomes[index].status === 'fulfilled');
    await Promise.all(started.map(({ runtime, source }) => runtime.consumers.remove(source.name)));
    for (const owner of ownersOf(methods)) this.#known.delete(owner);
    throw failure.reason;
  }

  #sourcesOf(methods: readonly HandlerMethod[], problems: string[]): Map<Connection, HandlerSource[]> {
    const all = new Map<Connection, HandlerSource[]>();
    for (const method of methods) {
      const parameters = parametersOf(method, problems);
      checkLocalEnhancers(method, parameters, problems);
      for (const decorator of method.decorators) {
        const declared = declarationOf(method, decorator, problems);
        if (declared === undefined) continue;
        const wanted = declared.options.connection ?? DEFAULT_CONNECTION;
        const connection = this.#connections.get(wanted);
        if (connection === undefined) {
          problems.push(`${method.label}: ${unknownConnection(wanted, [...this.#connections.keys()])}`);
          continue;
        }
        const sources = all.get(connection) ?? [];
        const name = declared.options.name ?? freeName(method.label, connection.runtime, sources);
        const { refresh, ...source } = sourceOf(name, method, parameters, declared, connection, problems);
        this.#refreshes?.push((later) => {
          // Not known if the load of its lazy module has failed.
          if (!this.#known.has(method.wrapper)) return;
          checkLocalEnhancers(method, parameters, later);
          refresh();
        });
        sources.push(source);
        all.set(connection, sources);
      }
    }
    return all;
  }
}

/** What one decorator says, once it is checked. */
interface Declaration {
  readonly options: SubscribeOptions;
  readonly contract: Contract | undefined;
  readonly answers: boolean;
}

function declarationOf(method: HandlerMethod, { kind, args }: HandlerMetadata, all: string[]): Declaration | undefined {
  const problems: string[] = [];
  const answers = kind === 'rpc';
  const { given, contract } = readArguments(args, problems);
  const options = (answers ? rpcOptions : subscribeOptions)(given, '', problems);
  if (answers && contract && !contract.reply)
    problems.push('the contract has no reply; add one, or use @AmqpSubscribe');
  all.push(...problems.map((problem) => `${method.label}: ${problem}`));
  return problems.length === 0 ? { options, contract, answers } : undefined;
}

function freeName(label: string, runtime: Runtime, sources: readonly HandlerSource[]): string {
  const taken = new Set([...runtime.consumers.names, ...sources.map((source) => source.name)]);
  let name = label;
  for (let count = 2; taken.has(name); count++) name = `${label}#${count}`;
  return name;
}

function sourceOf(
  name: string,
  method: HandlerMethod,
  parameters: Parameters,
  { options, contract, answers }: Declaration,
  { runtime, view }: Connection,
  problems: string[],
): HandlerSource & Invoker {
  const batch = runtime.env.options.subscriptions?.[name]?.batch ?? options.batch;
  if (batch && Object.entries(parameters).some(([key, { data }]) => typeOf(key) === PAYLOAD && data !== undefined)) {
    problems.push(`${name}: a batch is an array, so @Payload() can't pick a field of it`);
  }
  const usage = { batch: batch && { type: options.batch?.type, ...batch }, answers, contract };
  checkValidation(method, parameters, usage, view, runtime.env.log, problems);
  const source = {
    name,
    options,
    method,
    contract,
    ...createInvoker(method, parameters, usage, view, runtime.env.log),
  };
  return answers ? answering(source, runtime) : source;
}

function ownersOf(methods: readonly HandlerMethod[]): object[] {
  return methods.flatMap(({ wrapper, host }) => [wrapper, host]);
}

export function unknownConnection(name: string, known: readonly string[]): string {
  if (known.length === 0) return 'there is no connection; import AmqpModule.forRoot()';
  return `no connection is named '${name}'; set connection: ${suggest(name, known)}`;
}

function globalEnhancersOf(runtime: Runtime) {
  return (runtime.env.options as AmqpModuleOptions).globalEnhancers ?? ['pipes'];
}

function noteLeftOut(runtime: Runtime, view: ContainerView): void {
  const leftOut = ENHANCER_KINDS.map((kind) => [kind, view.globals.leftOut(kind)] as const)
    .filter(([, names]) => names.length > 0)
    .map(([kind, names]) => `${kind} (${names.join(', ')})`);
  if (leftOut.length === 0) return;
  const note = `These global enhancers don't run on AMQP handlers: ${leftOut.join(', ')}. See globalEnhancers`;
  runtime.env.log.info('enhancers', note);
}
