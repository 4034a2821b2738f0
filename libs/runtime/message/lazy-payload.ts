/** Adds an enumerable `payload` that is decoded when it is first read. A small compressed body can hold a huge one. */
export function withLazyPayload<Fields extends object, T>(fields: Fields, decode: () => T): Fields & { payload: T } {
  let decoded: { readonly payload: T } | undefined;
  return {
    get payload(): T {
      return (decoded ??= { payload: decode() }).payload;
    },
    set payload(payload: T) {
      decoded = { payload };
    },
    ...fields,
  };
}
