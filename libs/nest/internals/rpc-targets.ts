import type { ModulesContainer } from '@nestjs/core';
import type { Observable } from 'rxjs';

/**
 * Calls `found` for each transport strategy that the app is given, now or later. Early releases of Nest 11 have no such list.
 * A strategy that isn't found logs a warning itself.
 */
export function watchStrategies(modules: ModulesContainer, found: (strategy: object) => void): void {
  const registry = modules as { getRpcTargetRegistry?(): Observable<object> };
  registry.getRpcTargetRegistry?.().subscribe(found);
}
