/** The ways in which tracing and transaction libraries wrap a method. Each wrapper tells `onCall` that it ran. */
type Method = (...args: unknown[]) => unknown;

export function wrappers(onCall: () => void = () => undefined) {
  const wrap = (method: Method): Method =>
    function (this: unknown, ...args) {
      onCall();
      return method.apply(this, args);
    };
  const wrapAndCopy = (method: Method): Method => {
    const wrapper = wrap(method);
    for (const key of Reflect.getMetadataKeys(method)) {
      Reflect.defineMetadata(key, Reflect.getMetadata(key, method), wrapper);
    }
    return wrapper;
  };
  const proxy = (method: Method): Method =>
    new Proxy(method, { apply: (target, self, args) => (onCall(), Reflect.apply(target, self, args)) });

  return {
    wrap,
    wrapAndCopy,
    Assigns: ((_, __, descriptor) => void (descriptor.value = wrap(descriptor.value))) as any,
    Returns: ((_, __, descriptor) => ({ ...descriptor, value: wrap(descriptor.value) })) as any,
    Copies: ((_, __, descriptor) => void (descriptor.value = wrapAndCopy(descriptor.value))) as any,
    Proxies: ((_, __, descriptor) => void (descriptor.value = proxy(descriptor.value))) as any,
  };
}

/** Makes a class whose method `on` has the decorators, listed from the top, as the compiler would apply them. */
export function classWith(decorators: any[], on: Method) {
  class Orders {
    on(payload: unknown) {
      return on(payload);
    }
  }
  const { prototype } = Orders;
  const descriptor = Reflect.decorate(decorators, prototype, 'on', Object.getOwnPropertyDescriptor(prototype, 'on'));
  Object.defineProperty(prototype, 'on', descriptor);
  return Orders;
}
