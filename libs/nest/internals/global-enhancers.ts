import type { ApplicationConfig } from '@nestjs/core';
import { ENHANCER_KINDS, type EnhancerKind } from '../options.js';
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

/** The app's global enhancers, and which of them run on handlers. */
export class GlobalEnhancers {
  /** The app's configuration with only the enhancers that run, for Nest to read. */
  readonly config: object;

  readonly #all: ApplicationConfig;
  #lent: ScopedGlobals | undefined;

  constructor(
    config: unknown,
    private readonly kinds: readonly EnhancerKind[],
  ) {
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
    return [...this.#instances('pipes'), ...this.#scoped('pipes').map(({ metatype }) => metatype)];
  }

  /** Those that run and are made anew for each message. */
  get scoped(): Wrapper[] {
    return ENHANCER_KINDS.flatMap((kind) => this.#scoped(kind));
  }

  /** The names of those of one kind that don't run. */
  leftOut(kind: EnhancerKind): string[] {
    if (this.kinds.includes(kind)) return [];
    return [
      ...this.#allInstances(kind).map((enhancer) => enhancer.constructor.name),
      ...this.#allScoped(kind).map(({ metatype, name }) => metatype?.name ?? String(name)),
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
    return this.kinds.includes(kind) ? this.#allInstances(kind) : [];
  }

  #scoped(kind: EnhancerKind): Wrapper[] {
    return this.kinds.includes(kind) ? this.#allScoped(kind) : [];
  }

  /** A factory may give nothing, to switch its enhancer off. */
  #allInstances(kind: EnhancerKind): object[] {
    return (this.#all[GETTERS[kind][0]]() as object[]).filter(Boolean);
  }

  #allScoped(kind: EnhancerKind): Wrapper[] {
    return this.#all[GETTERS[kind][1]]() as Wrapper[];
  }
}
