import { ContextIdFactory, type ApplicationConfig, type ContextId, type ModuleRef } from '@nestjs/core';
import { ENHANCER_KINDS, type EnhancerKind } from '../options.js';
import { withMembers, type Wrapper } from './types.js';

const GETTERS = {
  pipes: ['getGlobalPipes', 'getGlobalRequestPipes'],
  guards: ['getGlobalGuards', 'getGlobalRequestGuards'],
  interceptors: ['getGlobalInterceptors', 'getGlobalRequestInterceptors'],
  filters: ['getGlobalFilters', 'getGlobalRequestFilters'],
} as const;

interface ModuleRefInternals {
  container: { applicationConfig: ApplicationConfig };
  injector: {
    loadPerContext(instance: unknown, module: unknown, among: unknown, id: ContextId, of: Wrapper): Promise<object>;
  };
}

/** The app's container as handlers see it: with only the chosen kinds of global enhancer. */
export class ContainerView {
  /** For `ExternalContextCreator.fromContainer`. */
  readonly container: object;

  readonly #internals: ModuleRefInternals;
  readonly #config: ApplicationConfig;

  constructor(
    private readonly moduleRef: ModuleRef,
    private readonly kinds: readonly EnhancerKind[],
  ) {
    this.#internals = withMembers<ModuleRefInternals>(moduleRef, 'ModuleRef', ['container', 'injector']);
    const { container, injector } = this.#internals;
    withMembers<typeof injector>(injector, 'Injector', ['loadPerContext']);
    const getters = Object.values(GETTERS).flat();
    this.#config = withMembers<ApplicationConfig>(container.applicationConfig, 'ApplicationConfig', getters);

    const hidden = ENHANCER_KINDS.filter((kind) => !kinds.includes(kind)).flatMap((kind) => GETTERS[kind]);
    const empty = Object.fromEntries(hidden.map((getter) => [getter, () => []]));
    const config: unknown = Object.assign(Object.create(this.#config), empty);
    this.container = Object.create(container, { applicationConfig: { value: config } }) as object;
  }

  /** The names of the app's global enhancers of one kind. */
  globalNames(kind: EnhancerKind): string[] {
    const [instances, scoped] = GETTERS[kind];
    return [
      ...this.#config[instances]().map((enhancer) => enhancer.constructor.name),
      ...this.#config[scoped]().map(nameOf),
    ];
  }

  /** The global pipes that run on handlers: instances, and the classes of scoped ones. */
  get globalPipes(): unknown[] {
    if (!this.kinds.includes('pipes')) return [];
    return [...this.#config.getGlobalPipes(), ...this.#config.getGlobalRequestPipes().map(({ metatype }) => metatype)];
  }

  get hasGlobals(): boolean {
    return this.kinds.some((kind) => this.globalNames(kind).length > 0);
  }

  /** Whether a handler on `wrapper` needs a context of its own for each message. */
  isScoped(wrapper: Wrapper): boolean {
    return !wrapper.isDependencyTreeStatic() || wrapper.isTransient || this.#scopedGlobals.length > 0;
  }

  /** Makes a context in which `request` is the `REQUEST`, and in it the handler's host and enhancers. */
  async enter(wrapper: Wrapper, request: object): Promise<{ contextId: ContextId; instance: object }> {
    const contextId = ContextIdFactory.getByRequest(request);
    const value = wrapper.isDependencyTreeDurable() ? contextId.payload : Object.assign(request, contextId.payload);
    this.moduleRef.registerRequestByContextId(value, contextId);

    const { injector } = this.#internals;
    // Nest ties request-scoped global enhancers to controllers only.
    for (const global of this.#scopedGlobals) {
      await injector.loadPerContext(global.instance, global.host, global.host?.injectables, contextId, global);
    }
    if (wrapper.isDependencyTreeStatic() && !wrapper.isTransient)
      return { contextId, instance: wrapper.instance as object };
    const module = wrapper.host;
    const collection = module?.controllers.get(wrapper.token) === wrapper ? module.controllers : module?.providers;
    const instance = await injector.loadPerContext(wrapper.instance, module, collection, contextId, wrapper);
    return { contextId, instance };
  }

  get #scopedGlobals(): Wrapper[] {
    return this.kinds.flatMap((kind) => this.#config[GETTERS[kind][1]]() as Wrapper[]);
  }
}

function nameOf(wrapper: { metatype: { name: string } | null; name: unknown }): string {
  return wrapper.metatype?.name ?? String(wrapper.name);
}
