import { LazyModuleLoader, ModuleRef, ModulesContainer } from '@nestjs/core';
import { withMembers, type NestModule } from './types.js';

/**
 * Has each `LazyModuleLoader.load()` of this app await `loaded`, which gets the module and all that it imports. Nest
 * runs no hook on such a module and tells no one of it, hence the wrapper.
 */
export function watchLazyModules(moduleRef: ModuleRef, loaded: (modules: NestModule[]) => Promise<void>): void {
  const all = moduleRef.get(ModulesContainer, { strict: false });
  const loader = moduleRef.get(LazyModuleLoader, { strict: false });
  const load = withMembers<LazyModuleLoader>(loader, 'LazyModuleLoader', ['load']).load.bind(loader);
  /** Loads of one module that overlap share their outcome, so that none resolves before the handlers consume. */
  const loading = new Map<unknown, Promise<ModuleRef>>();

  async function loadAndTell(...args: Parameters<typeof load>): Promise<ModuleRef> {
    const ref = await load(...args);
    const modules = new Set([...all.values()].filter((module) => module.providers.get(ModuleRef)?.instance === ref));
    for (const module of modules) for (const imported of module.imports) modules.add(imported);
    await loaded([...modules]);
    return ref;
  }

  loader.load = async (define, options) => {
    const definition = await define();
    const outcome =
      loading.get(definition) ?? loadAndTell(() => definition, options).finally(() => loading.delete(definition));
    loading.set(definition, outcome);
    return outcome;
  };
}
