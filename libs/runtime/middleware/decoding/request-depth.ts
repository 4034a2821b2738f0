/**
 * A handler that holds memory may await a request that this same process serves. That request must not wait for the
 * memory of its own caller, so each message has a depth, and the budget lets one call of each depth through.
 * An event has depth 0, and a request 1. A request that this process sent while it served one is one deeper than that.
 */
import { AsyncLocalStorage } from 'node:async_hooks';
import type { MessageProperties } from '../../../core/message.js';
import type { Send } from '../../message/outgoing-message.js';
import { afterwards } from '../../support/promises.js';

const servedDepth = new AsyncLocalStorage<number>();
let serving = 0;
/** The depths above 1 of the requests that await a reply, by correlation id. */
const nested = new Map<string | undefined, number>();

export function depthOf({ replyTo, correlationId }: MessageProperties): number {
  return replyTo ? (nested.get(correlationId) ?? 1) : 0;
}

export function hasNestedRequests(): boolean {
  return nested.size > 0;
}

/** Runs a request's handler, so that the requests which it sends are one deeper. */
export function serveAt(depth: number, work: () => unknown): unknown {
  serving++;
  return afterwards(
    () => servedDepth.run(depth, work),
    () => {
      // Before Node 24, an enabled store slows every promise in the process.
      if (--serving === 0) servedDepth.disable();
    },
  );
}

export function noteNestedRequests(next: Send): Send {
  return (message, done) => {
    const depth = serving > 0 && message.kind === 'request' ? servedDepth.getStore() : undefined;
    if (depth === undefined) return next(message, done);
    const { correlationId } = message.properties;
    nested.set(correlationId, depth + 1);
    try {
      next(message, (error) => {
        nested.delete(correlationId);
        done(error);
      });
    } catch (error) {
      nested.delete(correlationId);
      throw error;
    }
  };
}
