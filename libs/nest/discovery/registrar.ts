import type { ModuleRef } from '@nestjs/core';
import { suggest } from '../../core/schema.js';
import { rpcOptions, subscribeOptions, type SubscribeOptions } from '../../runtime/options/handler-options.js';
import type { HandlerSource } from '../../runtime/plan/plan.js';
import type { Runtime } from '../../runtime/runtime.js';
import { ContainerView } from '../internals/container.js';
import { checkLocalEnhancers } from '../internals/local-enhancers.js';
import { DEFAULT_CONNECTION, ENHANCER_KINDS, type AmqpModuleOptions } from '../options.js';
import type { HandlerMethod } from './explorer.js';
import { createInvoke } from './invoker.js';
import { parametersOf, PAYLOAD, typeOf, type Parameters } from './parameters.js';
import { disclose } from './verdicts.js';

/** Hands discovered methods to the runtimes of their connections. */
export class Registrar {
  readonly #connections = new Map<
    string,
    { runtime: Runtime; view: ContainerView; sources: HandlerSource[]; names: Set<string> }
  >();

  constructor(
    runtimes: ReadonlyMap<string, Runtime>,
    moduleRef: ModuleRef,
    private readonly problems: string[],
  ) {
    for (const [name, runtime] of runtimes) {
      const view = new ContainerView(moduleRef, globalKindsOf(runtime));
      this.#connections.set(name, { runtime, view, sources: [], names: new Set(runtime.consumers.names) });
    }
  }

  register(methods: readonly HandlerMethod[]): void {
    for (const method of methods) {
      const parameters = parametersOf(method, this.problems);
      checkLocalEnhancers(method, parameters, this.problems);
      for (const { kind, options: given } of method.decorators) {
        const problems: string[] = [];
        const options: SubscribeOptions = (kind === 'rpc' ? rpcOptions : subscribeOptions)(given, '', problems);
        this.problems.push(...problems.map((problem) => `${method.label}: ${problem}`));
        if (problems.length === 0) this.#add(method, parameters, options, kind === 'rpc');
      }
    }
    for (const { runtime, view, sources } of this.#connections.values()) {
      runtime.consumers.add([], sources);
      if (sources.length > 0) noteLeftOut(runtime, view);
    }
  }

  #add(method: HandlerMethod, parameters: Parameters, options: SubscribeOptions, answers: boolean): void {
    const wanted = options.connection ?? DEFAULT_CONNECTION;
    const connection = this.#connections.get(wanted);
    if (connection === undefined) {
      return void this.problems.push(`${method.label}: ${unknownConnection(wanted, [...this.#connections.keys()])}`);
    }
    const { runtime, view, sources, names } = connection;
    let name = options.name ?? method.label;
    for (let count = 2; options.name === undefined && names.has(name); count++) name = `${method.label}#${count}`;
    names.add(name);

    const batch = runtime.env.options.subscriptions?.[name]?.batch ?? options.batch;
    if (batch && Object.entries(parameters).some(([key, { data }]) => typeOf(key) === PAYLOAD && data !== undefined)) {
      this.problems.push(`${name}: a batch is an array, so @Payload() can't pick a field of it`);
    }
    const usage = { batch: batch && { type: options.batch?.type, ...batch }, answers };
    const invoke = createInvoke(method, parameters, usage, view, runtime.env.log);
    const source = { name, options, invoke, method };
    sources.push(answers ? runtime.responder.wrap(source, disclose) : source);
  }
}

export function unknownConnection(name: string, known: readonly string[]): string {
  if (known.length === 0) return 'there is no connection; import AmqpModule.forRoot()';
  return `no connection is named '${name}'; set connection: ${suggest(name, known)}`;
}

function globalKindsOf(runtime: Runtime) {
  return (runtime.env.options as AmqpModuleOptions).globalEnhancers ?? ['pipes'];
}

function noteLeftOut(runtime: Runtime, view: ContainerView): void {
  const leftOut = ENHANCER_KINDS.filter((kind) => !globalKindsOf(runtime).includes(kind))
    .filter((kind) => view.globalNames(kind).length > 0)
    .map((kind) => `${kind} (${view.globalNames(kind).join(', ')})`);
  if (leftOut.length === 0) return;
  runtime.env.log.info(
    'enhancers',
    `These global enhancers don't run on AMQP handlers: ${leftOut.join(', ')}. See globalEnhancers`,
  );
}
