import { Inject, Module } from '@nestjs/common';
import type { CanActivate, DynamicModule, ModuleMetadata, Type } from '@nestjs/common';
import type { OnApplicationBootstrap, OnModuleDestroy } from '@nestjs/common';
import { propertyOf } from '../core/errors.js';
import { array, boolean, convert, object, optional, parse, type Schema } from '../core/schema.js';
import { NestLogSink } from '../nest/internals/logger.js';
import { REGISTRY } from '../nest/lifecycle.js';
import { AmqpModule } from '../nest/module.js';
import type { Registry } from '../nest/registry.js';
import { AmqpOutbox } from '../outbox/outbox.js';
import { WebConsole } from './console.js';
import { controllerAt } from './controller.js';
import type { WatchedConnection } from './state/watched.js';

/** For `AmqpConsoleModule.forRoot`. */
export interface AmqpConsoleOptions {
  /** Who may come in, as for `@UseGuards`. At least one is needed, since the console shows payloads and deletes messages. */
  guards: readonly (CanActivate | Type<CanActivate>)[];
  /** Where it is served, after the app's global prefix. Default: `amqp`. */
  path?: string;
  /** Refuses to replay, purge, pause, resume, or change the outbox. Default: false. */
  readOnly?: boolean;
  /** The modules that export what the guards inject. */
  imports?: ModuleMetadata['imports'];
}

/** Early versions of Nest 11 silently skip a class with no name or no `canActivate`, which would let everyone in. */
const guard = convert('a guard: an object or a named class, with canActivate() as a method', (value) => {
  const methods: unknown = typeof value === 'function' ? value.name && value.prototype : value;
  return typeof propertyOf(methods, 'canActivate') === 'function' ? (value as CanActivate) : undefined;
});

const guards: Schema<CanActivate[]> = (value, path, problems) => {
  const given = array(guard)(value ?? [], path, problems);
  if (given?.length === 0)
    problems.push(`${path} needs a guard, since the console shows payloads and deletes messages`);
  return given;
};

const consoleOptions = object<AmqpConsoleOptions>({
  guards,
  path: optional(
    convert(`a path without parameters, such as 'admin/amqp'`, (value) =>
      typeof value === 'string' && /^[\w.~/-]*$/.test(value) ? value : undefined,
    ),
  ),
  readOnly: optional(boolean),
  imports: optional(array((module) => module as Type)),
});

/** Serves the web console from the app, on Express or Fastify. It shows every connection of the app. */
@Module({ imports: [AmqpModule] })
export class AmqpConsoleModule implements OnApplicationBootstrap, OnModuleDestroy {
  readonly #console: WebConsole;

  /** @internal */
  constructor(@Inject(WebConsole) console: WebConsole) {
    this.#console = console;
  }

  /** Throws `CONFIG_INVALID` without a guard. */
  static forRoot(options: AmqpConsoleOptions): DynamicModule {
    const checked = parse(consoleOptions, options ?? {}, 'Invalid AmqpConsoleModule options');
    const { path = 'amqp', readOnly = false, imports } = checked;
    const useFactory = (registry: Registry, outbox: AmqpOutbox | undefined) =>
      new WebConsole({ connections: () => watched(registry), outbox, readOnly, log: new NestLogSink('AmqpConsole') });
    return {
      module: AmqpConsoleModule,
      imports,
      controllers: [controllerAt(path, checked.guards)],
      providers: [{ provide: WebConsole, inject: [REGISTRY, { token: AmqpOutbox, optional: true }], useFactory }],
    };
  }

  /** Nest calls this. From here on the charts have samples. */
  onApplicationBootstrap(): void {
    this.#console.start();
  }

  /** Nest calls this. It stops the replays, purges and exports that still run. */
  onModuleDestroy(): Promise<void> {
    return this.#console.close();
  }
}

/** Two transports may have one name. */
function watched({ runtimes }: Registry): WatchedConnection[] {
  return runtimes.map(([name, runtime], index) => {
    const isFirst = runtimes.findIndex(([other]) => other === name) === index;
    return { name: isFirst ? name : `${name} #${index + 1}`, runtime };
  });
}
