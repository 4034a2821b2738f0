import type { ApplicationConfig, ModulesContainer } from '@nestjs/core';
import { ENHANCER_KINDS, type EnhancerClass, type EnhancerKind } from '../options.js';
import { withMembers, type Wrapper } from './types.js';

/** For each kind, the getter of its instances, and that of its request-scoped and transient providers. */
const GETTERS = {
  pipes: ['getGlobalPipes', 'getGlobalRequestPipes'],
  guards: ['getGlobalGuards', 'getGlobalRequestGuards'],
  interceptors: ['getGlobalInterceptors', 'getGlobalRequestInterceptors'],
  filters: ['getGlobalFilters', 'getGlobalRequestFilters'],
} as const;

/** One message's instances of the scoped global enhancers. */
export type ScopedGlobals = ReadonlyMap<Wrapper, object>;

interface ChosenClass {
  readonly type: EnhancerClass;
  /** Those with the class as their token. What they give counts as the class, though a test may have overridden it. */
  readonly providers: readonly Wrapper[];
}

/** The app's global enhancers, and which of them run on handlers. */
export class GlobalEnhancers {
  /** The app's configuration with only the enhancers that run, for Nest to read. */
  readonly config: object;

  readonly #all: ApplicationConfig;
  readonly #classes: ChosenClass[];
  #lent: ScopedGlobals | undefined;

  constructor(
    config: unknown,
    modules: ModulesContainer,
    private readonly chosen: readonly (EnhancerKind | EnhancerClass)[],
  ) {
    const providedAs = (type: EnhancerClass) =>
      [...modules.values()].flatMap(({ providers }) => providers.get(type) ?? []);
    this.#classes = chosen.flatMap((type) => (typeof type === 'string' ? [] : { type, providers: providedAs(type) }));
    this.#all = withMembers<ApplicationConfig>(config, 'ApplicationConfig', Object.values(GETTERS).flat());
    const getters = ENHANCER_KINDS.flatMap((kind): [string, () => object[]][] => [
      [GETTERS[kind][0], () => [...this.#instances(kind), ...this.#lentInstances(kind)]],
      [GETTERS[kind][1], () => []],
    ]);
    this.config = Object.assign(Object.create(this.#all) as object, Object.fromEntries(getters));
  }

  get anyRun(): boolean {
    return ENHANCER_KINDS.some((kind) => this.#instances(kind).length > 0) || this.scoped.length > 0;
  }

  /** The pipes that run: instances, and the classes of scoped ones. */
  get pipes(): unknown[] {
    return [...this.#instances('pipes'), ...this.#scoped('pipes').map(classOf)];
  }

  /** Those that run and are made anew for each message. */
  get scoped(): Wrapper[] {
    return ENHANCER_KINDS.flatMap((kind) => this.#scoped(kind));
  }

  /** The chosen classes that are none of the app's global enhancers. */
  get unknownClasses(): EnhancerClass[] {
    const instances = ENHANCER_KINDS.flatMap((kind) => this.#allInstances(kind));
    const scoped = ENHANCER_KINDS.flatMap((kind) => this.#allScoped(kind));
    return this.#classes
      .filter(
        (chosen) => !instances.some((one) => isInstance(one, chosen)) && !scoped.some((one) => provides(one, chosen)),
      )
      .map(({ type }) => type);
  }

  /** The names of those of one kind that don't run. */
  leftOut(kind: EnhancerKind): string[] {
    const running = new Set([...this.#instances(kind), ...this.#scoped(kind)]);
    const isLeftOut = (enhancer: object) => !running.has(enhancer);
    return [
      ...this.#allInstances(kind)
        .filter(isLeftOut)
        .map((enhancer) => enhancer.constructor.name),
      ...this.#allScoped(kind)
        .filter(isLeftOut)
        .map((wrapper) => classOf(wrapper)?.name ?? String(wrapper.name)),
    ];
  }

  /**
   * While `work` runs, `config` lists `instances` among the singletons. Nest's own lookup works only for controllers: on
   * a provider it finds a transient enhancer whose constructor never ran, and it misses a durable filter.
   */
  lend<T>(instances: ScopedGlobals | undefined, work: () => T): T {
    this.#lent = instances;
    try {
      return work();
    } finally {
      this.#lent = undefined;
    }
  }

  #lentInstances(kind: EnhancerKind): object[] {
    return this.#scoped(kind).flatMap((wrapper) => this.#lent?.get(wrapper) ?? []);
  }

  #instances(kind: EnhancerKind): object[] {
    return this.#choose(kind, this.#allInstances(kind), isInstance);
  }

  #scoped(kind: EnhancerKind): Wrapper[] {
    return this.#choose(kind, this.#allScoped(kind), provides);
  }

  #choose<T>(kind: EnhancerKind, all: T[], matches: (enhancer: T, chosen: ChosenClass) => boolean): T[] {
    if (this.chosen.includes(kind)) return all;
    return all.filter((enhancer) => this.#classes.some((chosen) => matches(enhancer, chosen)));
  }

  /** A factory may give nothing, to switch its enhancer off. */
  #allInstances(kind: EnhancerKind): object[] {
    return (this.#all[GETTERS[kind][0]]() as object[]).filter(Boolean);
  }

  #allScoped(kind: EnhancerKind): Wrapper[] {
    return this.#all[GETTERS[kind][1]]() as Wrapper[];
  }
}

function isInstance(enhancer: object, { type, providers }: ChosenClass): boolean {
  return enhancer instanceof type || providers.some(({ instance }) => instance === enhancer);
}

function provides(wrapper: Wrapper, { type }: ChosenClass): boolean {
  const provided = classOf(wrapper);
  return provided === type || provided?.prototype instanceof type;
}

/** That of `useClass` or `useExisting`. What a factory makes isn't known before it runs. */
function classOf({ isAlias, isFactory, inject, metatype }: Wrapper): { name: string; prototype: unknown } | undefined {
  const provided: unknown = isAlias ? inject?.[0] : isFactory ? undefined : metatype;
  return typeof provided === 'function' ? provided : undefined;
}
