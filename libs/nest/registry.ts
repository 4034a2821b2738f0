import type { ModuleRef, ModulesContainer } from '@nestjs/core';
import { invalidConfig } from '../core/errors.js';
import { refuse } from '../core/schema.js';
import {
  INVALID_SETUP,
  type AddedExtension,
  type HealthState,
  type Plan,
  type Runtime,
  type RuntimeOptions,
} from '../runtime/index.js';
import { findHandlerMethods } from './discovery/explorer.js';
import { Registrar, unknownConnection } from './discovery/registrar.js';
import { watchStrategies } from './internals/rpc-targets.js';
import { DEFAULT_CONNECTION, type AmqpFeatureOptions } from './options.js';
import { acceptsHost, SET_HOST, type TransportHost } from './transport-host.js';

/** A connection as the app has set it up. The options hold secrets. */
export interface PlannedConnection {
  readonly name: string;
  readonly options: RuntimeOptions;
  readonly plan: Plan;
}

/**
 * The command line can reach a bundled app's module only by running the app. It then sets this global, which takes the place
 * of the app's first start-up hook and never resolves.
 */
export const INSPECTOR = 'nestjs-amqp-kit:inspector';
export type Inspector = (registry: Registry) => Promise<never>;

/** What a module adds to the app's runtimes. */
export interface ExtensionSource {
  /** How errors name the module. */
  readonly owner: string;
  /** A connection that must exist. */
  readonly connection: string;
  /** Called for each runtime, also a transport's, before its plan is compiled. */
  extensionsFor(runtime: Runtime, isOwnConnection: boolean): AddedExtension[];
}

/** One app's connections. They start, drain and close side by side, so each deadline is the whole app's. */
export class Registry implements TransportHost {
  readonly #runtimes = new Map<string, Runtime>();
  readonly #features: AmqpFeatureOptions[] = [];
  readonly #extensions: ExtensionSource[] = [];
  /** Nest runs the start-up hooks twice for a microservice's `init()`, and for an app made from a started module. */
  #starting: Promise<void> | undefined;
  /** The runtimes of transport strategies, which connect by themselves, with their names. */
  readonly #transports = new Map<Runtime, string>();
  #consuming = false;
  #registrar: Registrar | undefined;

  constructor(
    private readonly modules: ModulesContainer,
    private readonly moduleRef: ModuleRef,
  ) {
    watchStrategies(modules, (strategy) => acceptsHost(strategy) && strategy[SET_HOST](this));
  }

  /** The connections, and then the transports. */
  get runtimes(): (readonly [name: string, runtime: Runtime])[] {
    return [...this.#runtimes, ...[...this.#transports].map(([runtime, name]) => [name, runtime] as const)];
  }

  get health(): [name: string, health: HealthState][] {
    return this.runtimes.map(([name, runtime]) => [name, runtime.health]);
  }

  addConnection(name: string, runtime: Runtime): void {
    if (this.#starting) throw invalidConfig(`Connection '${name}' comes too late: forRoot() can't be loaded lazily`);
    if (this.#runtimes.has(name)) {
      throw invalidConfig(`Two AmqpModule.forRoot() calls make a connection named '${name}'; give each its own name`);
    }
    this.#runtimes.set(name, runtime);
  }

  addExtensions(source: ExtensionSource): void {
    if (this.#starting) throw invalidConfig(`${source.owner} comes too late: it can't be loaded lazily`);
    if (this.#extensions.some(({ owner }) => owner === source.owner))
      throw invalidConfig(`${source.owner} is set up twice; import it once, in the root module`);
    this.#extensions.push(source);
  }

  extend(runtime: Runtime): void {
    for (const source of this.#extensions) {
      const isOwnConnection = this.#runtimes.get(source.connection) === runtime;
      for (const extension of source.extensionsFor(runtime, isOwnConnection)) runtime.extend(extension);
    }
  }

  async addTransport(name: string, runtime: Runtime): Promise<void> {
    this.#transports.set(runtime, name);
    if (this.#consuming) await runtime.consume();
  }

  /** A lazily loaded module's topology is declared at once. */
  addFeature(feature: AmqpFeatureOptions): void {
    this.#features.push(feature);
    if (!this.#starting) return;
    const problems: string[] = [];
    this.#handOverFeatures(problems);
    refuse(INVALID_SETUP, problems);
  }

  /** Finds the handlers, checks the whole plan, and only then connects and declares. */
  start(): Promise<void> {
    const inspector = (globalThis as { [INSPECTOR]?: Inspector })[INSPECTOR];
    if (inspector) return inspector(this);
    return (this.#starting ??= this.#closingOnFailure(async () => {
      const plans = this.#compile();
      this.#registrar?.checkGlobalEnhancers();
      for (const [runtime, plan] of plans) runtime.env.log.info('handlers', describeHandlers(plan));
      await Promise.all([...plans].map(([runtime, plan]) => runtime.start(plan)));
    }));
  }

  /** For the command line, in place of `start`: finds the handlers and checks the plan, but opens nothing. */
  inspect(): PlannedConnection[] {
    const plans = this.#compile();
    return [...plans].map(([{ env }, plan]) => ({ name: env.options.name as string, options: env.options, plan }));
  }

  consume(): Promise<void> {
    this.#consuming = true;
    return this.#closingOnFailure(() => {
      this.#registrar?.onBootstrap();
      return this.#each((runtime) => runtime.consume());
    });
  }

  drain(): Promise<void> {
    return this.#each((runtime) => runtime.drain(true));
  }

  close(): Promise<void> {
    return this.#each((runtime) => runtime.close());
  }

  #compile(): Map<Runtime, Plan> {
    const problems: string[] = [];
    this.#handOverFeatures(problems);
    for (const { owner, connection } of this.#extensions) {
      if (!this.#runtimes.has(connection))
        problems.push(`${owner}: ${unknownConnection(connection, [...this.#runtimes.keys()])}`);
    }
    for (const runtime of this.#runtimes.values()) this.extend(runtime);
    this.#registrar = new Registrar(this.#runtimes, this.moduleRef, problems);
    this.#registrar.register(findHandlerMethods(this.modules));
    const plans = [...this.#runtimes.values()].map(
      (runtime) => [runtime, runtime.consumers.compile(problems)] as const,
    );
    refuse(INVALID_SETUP, problems);
    return new Map(plans);
  }

  #handOverFeatures(problems: string[]): void {
    for (const options of this.#features.splice(0)) {
      const name = options.connection ?? DEFAULT_CONNECTION;
      const runtime = this.#runtimes.get(name);
      if (runtime) runtime.consumers.add([{ owner: 'forFeature()', options }], []);
      else problems.push(`forFeature(): ${unknownConnection(name, [...this.#runtimes.keys()])}`);
    }
  }

  async #each(step: (runtime: Runtime) => Promise<void>): Promise<void> {
    await Promise.all([...this.#runtimes.values(), ...this.#transports.keys()].map(step));
  }

  /** Nest runs no shutdown hook after a failed boot, so no socket or timer may be left. */
  async #closingOnFailure(step: () => Promise<void>): Promise<void> {
    try {
      await step();
    } catch (error) {
      await this.#each((runtime) => runtime.abandon());
      throw error;
    }
  }
}

/** Logged at boot, as Nest logs its routes, so that a handler whose class no module provides is seen to be missing. */
function describeHandlers({ queues }: Plan): string {
  const names = queues.flatMap(({ handlers }) => handlers.filter(({ internal }) => !internal).map(({ name }) => name));
  if (names.length === 0) return "Found no handlers in the app's providers and controllers";
  return `Found ${names.length} handler${names.length === 1 ? '' : 's'}: ${names.join(', ')}`;
}
