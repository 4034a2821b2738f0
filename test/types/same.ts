type Same<A, B> = (<T>() => T extends A ? 1 : 2) extends <T>() => T extends B ? 1 : 2 ? true : false;

/** `typeOf(value).is<T>()` compiles only if the value has exactly that type. */
export declare function typeOf<T>(value: T): { is<U>(..._: Same<T, U> extends true ? [] : [never]): void };
