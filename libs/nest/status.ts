import { Observable } from 'rxjs';
import type { ConnectionStatus, Runtime } from '../runtime/index.js';

/** The status now, then each change. Completes after `closed`. */
export function observeStatus({ health, env }: Runtime): Observable<ConnectionStatus> {
  return new Observable((subscriber) => {
    let last: ConnectionStatus | undefined;
    const update = (): void => {
      const { status } = health;
      if (status === last) return;
      subscriber.next((last = status));
      if (status === 'closed') subscriber.complete();
    };
    env.events.on('stateChanged', update);
    subscriber.add(() => env.events.off('stateChanged', update));
    update();
  });
}
