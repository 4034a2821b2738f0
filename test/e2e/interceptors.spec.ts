/** On Nest 11 the chain is ours, and on Nest 12 Nest's own. These hold both to the same behaviour. */
import { AsyncLocalStorage, AsyncResource } from 'node:async_hooks';
import { UseInterceptors } from '@nestjs/common';
import { AmqpRpc, AmqpRpcClient } from 'nestjs-amqp-kit';
import { catchError, map, of, retry } from 'rxjs';
import { startApp } from '../support/app.js';
import { describeBroker, uniqueName } from '../support/broker.js';

/** The reply of `handle` behind interceptors with these `intercept` methods. */
async function replyOf(handle, ...intercepts) {
  const queue = uniqueName('intercepted');
  class Quotes {
    @UseInterceptors(...intercepts.map((intercept) => ({ intercept })))
    @AmqpRpc({ queue })
    quote(payload) {
      return handle(payload);
    }
  }
  const { app } = await startApp({}, { providers: [Quotes] });
  return app.get(AmqpRpcClient).request('', queue, 'asked');
}

const appending = (word) => (_, next) => next.handle().pipe(map((text) => `${text} ${word}`));

describeBroker('interceptors', () => {
  it('wrap the handler, the first outermost, whether or not they are async', async () => {
    const slow = async (context, next) => appending(await Promise.resolve('inner'))(context, next);
    expect(await replyOf((text) => of('dropped', text), appending('outer'), slow)).toBe('asked inner outer');
  });

  it('see the call, and may answer in its place', async () => {
    const handle = jest.fn();
    const describe = (context) =>
      of([context.getType(), context.getClass().name, context.getHandler().name, context.switchToRpc().getData()]);
    expect(await replyOf(handle, describe)).toEqual(['rpc', 'Quotes', 'quote', 'asked']);
    expect(handle).not.toHaveBeenCalled();
  });

  it('run the rest of the chain again for each subscription', async () => {
    const calls = { inner: 0, handler: 0 };
    const handle = () => (++calls.handler < 3 ? Promise.reject(new Error('not yet')) : calls);
    const counting = (_, next) => (calls.inner++, next.handle());
    expect(await replyOf(handle, (_, next) => next.handle().pipe(retry(2)), counting)).toEqual({
      inner: 3,
      handler: 3,
    });
  });

  it('get the throw of an inner one as an error', async () => {
    const catching = (_, next) => next.handle().pipe(catchError((error) => of(error.message)));
    const throwing = () => {
      throw new Error('broken');
    };
    expect(await replyOf(() => 'unreached', catching, throwing)).toBe('broken');
  });

  it('hand on the async context in which they call handle(), without AsyncResource.bind', async () => {
    const bind = jest.spyOn(AsyncResource, 'bind');
    const tenant = new AsyncLocalStorage<string>();
    const entering = (name) => (_, next) => tenant.run(`${tenant.getStore() ?? ''}/${name}`, () => next.handle());
    const handle = () => Promise.resolve().then(() => tenant.getStore());
    expect(await replyOf(handle, entering('a'), entering('b'))).toBe('/a/b');
    expect(bind).not.toHaveBeenCalled();
    bind.mockRestore();
  });
});
