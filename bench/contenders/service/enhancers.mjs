/** What a real service puts around its handlers. Both Nest contenders get the same. */
import { UseGuards, UseInterceptors, UsePipes, ValidationPipe } from '@nestjs/common';
import { IsBoolean, IsIn, IsInt, IsString } from 'class-validator';
import { map } from 'rxjs';

class Order {}
const RULES = { id: IsInt(), region: IsIn(['eu', 'us']), paid: IsBoolean(), text: IsString() };
for (const [name, rule] of Object.entries(RULES)) rule(Order.prototype, name);

const calls = { guarded: 0, intercepted: 0, handled: 0 };
const guard = { canActivate: () => ++calls.guarded > 0 };
const interceptor = {
  intercept(_context, next) {
    calls.intercepted++;
    return next.handle().pipe(map((result) => result));
  },
};

/** `handler` behind a guard, an interceptor and `ValidationPipe`. It throws if one of them is skipped. */
export function enhanced({ decorator, method }, payloadDecorator) {
  const decorators = [
    UseGuards(guard),
    UseInterceptors(interceptor),
    UsePipes(new ValidationPipe({ transform: true })),
  ];
  return {
    decorator: (...target) => [...decorators, decorator].forEach((decorate) => decorate(...target)),
    parameters: [payloadDecorator],
    types: [Order],
    method(order) {
      const passed = Math.min(calls.guarded, calls.intercepted);
      if (!(order instanceof Order) || passed < ++calls.handled) throw new Error('An enhancer was skipped.');
      return method(order);
    },
  };
}
