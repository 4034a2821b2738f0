import {
  applyDecorators,
  type CallHandler,
  type ExecutionContext,
  Injectable,
  type NestInterceptor,
  UseInterceptors,
} from '@nestjs/common';
import { Reflector } from '@nestjs/core';
import type { AmqpContext } from 'nestjs-amqp-kit';
import { tap } from 'rxjs';
import { type Consumer, Tally } from './tally.js';

const CountedAs = Reflector.createDecorator<Consumer>();

/** An ordinary Nest interceptor. To it, a message is an `rpc` call whose context is the `AmqpContext`. */
@Injectable()
class CountingInterceptor implements NestInterceptor {
  constructor(
    private readonly reflector: Reflector,
    private readonly tally: Tally,
  ) {}

  intercept(execution: ExecutionContext, next: CallHandler) {
    const consumer = this.reflector.get(CountedAs, execution.getHandler());
    const context = execution.switchToRpc().getContext<AmqpContext>();
    return next.handle().pipe(tap({ complete: () => this.tally.noteHandled(consumer, context) }));
  }
}

/** Counts the messages that a handler finishes. */
export const Counted = (consumer: Consumer) =>
  applyDecorators(CountedAs(consumer), UseInterceptors(CountingInterceptor));
