import { Observable } from 'rxjs';
import type { Runtime } from '../runtime/runtime.js';
import type { ConnectionStatus } from '../runtime/vitals.js';

/** The status now, then each change. Completes after `closed`. */
export function observeStatus({ vitals, env }: Runtime): Observable<ConnectionStatus> {
  return new Observable((subscriber) => {
    let last: ConnectionStatus | undefined;
    const update = (): void => {
      const { status } = vitals;
      if (status === last) return;
      subscriber.next((last = status));
      if (status === 'closed') subscriber.complete();
    };
    subscriber.add(env.changes.observe(update));
    update();
  });
}
