import { ContextIdFactory, ModulesContainer, type ContextId, type ModuleRef } from '@nestjs/core';
import type { EnhancerClass, EnhancerKind } from '../options.js';
import { GlobalEnhancers, type ScopedGlobals } from './global-enhancers.js';
import { preRequestHooksOf, type PreRequestHook } from './pre-request-hooks.js';
import { withMembers, type Wrapper } from './types.js';

interface ModuleRefInternals {
  container: { applicationConfig: unknown };
  injector: {
    loadPerContext(instance: unknown, module: unknown, among: unknown, id: ContextId, of: Wrapper): Promise<object>;
  };
}

/** The instances that a handler runs with. */
export interface Instances {
  readonly host: object;
  /** Set if the host, and with it its enhancers, was made for one message. */
  readonly contextId?: ContextId;
  readonly globals?: ScopedGlobals;
}

/** The app's container as handlers see it: with only the chosen global enhancers. */
export class ContainerView {
  /** For `ExternalContextCreator.fromContainer`. */
  readonly container: object;
  readonly globals: GlobalEnhancers;

  readonly #injector: ModuleRefInternals['injector'];

  constructor(
    private readonly moduleRef: ModuleRef,
    chosen: readonly (EnhancerKind | EnhancerClass)[],
  ) {
    const { container, injector } = withMembers<ModuleRefInternals>(moduleRef, 'ModuleRef', ['container', 'injector']);
    this.#injector = withMembers<typeof injector>(injector, 'Injector', ['loadPerContext']);
    const modules = moduleRef.get(ModulesContainer, { strict: false });
    this.globals = new GlobalEnhancers(container.applicationConfig, modules, chosen);
    this.container = Object.create(container, { applicationConfig: { value: this.globals.config } }) as object;
  }

  get preRequestHooks(): readonly PreRequestHook[] {
    return preRequestHooksOf(this.globals.config);
  }

  /** Whether a handler on `wrapper` needs a context of its own for each message. */
  isScoped(wrapper: Wrapper): boolean {
    return !isSingleton(wrapper) || this.globals.scoped.length > 0;
  }

  /** Makes a context in which `request` is the `REQUEST`, and in it the handler's host and enhancers. */
  async enter(wrapper: Wrapper, request: object): Promise<Instances> {
    const contextId = ContextIdFactory.getByRequest(request);
    const value = wrapper.isDependencyTreeDurable() ? contextId.payload : Object.assign(request, contextId.payload);
    this.moduleRef.registerRequestByContextId(value, contextId);
    const load = (provider: Wrapper, among: unknown) =>
      this.#injector.loadPerContext(provider.instance, provider.host, among, contextId, provider);

    // Nest ties scoped global enhancers to controllers only.
    const globals = new Map<Wrapper, object>();
    for (const global of this.globals.scoped) globals.set(global, await load(global, global.host?.injectables));
    if (isSingleton(wrapper)) return { host: wrapper.instance as object, globals };
    const module = wrapper.host;
    const collection = module?.controllers.get(wrapper.token) === wrapper ? module.controllers : module?.providers;
    return { host: await load(wrapper, collection), contextId, globals };
  }
}

export function isSingleton(wrapper: Wrapper): boolean {
  return wrapper.isDependencyTreeStatic() && !wrapper.isTransient;
}
