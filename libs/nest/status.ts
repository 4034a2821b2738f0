import { Observable } from 'rxjs';
import { onPublicEvents, type AmqpEvent, type ConnectionStatus, type Runtime } from '../runtime/index.js';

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

/** Completes once the connection has closed. */
export function observeEvents(runtime: Runtime): Observable<AmqpEvent> {
  return new Observable((subscriber) => {
    subscriber.add(onPublicEvents(runtime.env.events, (event) => subscriber.next(event)));
    subscriber.add(observeStatus(runtime).subscribe({ complete: () => subscriber.complete() }));
  });
}
