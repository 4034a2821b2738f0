import type { ModulesContainer } from '@nestjs/core';
import type { Observable } from 'rxjs';

/**
 * Calls `found` for each transport strategy that the app is given, now or later. Early releases of Nest 11 don't say;
 * a strategy that no one has found warns of that itself.
 */
export function watchStrategies(modules: ModulesContainer, found: (strategy: object) => void): void {
  const registry = modules as { getRpcTargetRegistry?(): Observable<object> };
  registry.getRpcTargetRegistry?.().subscribe(found);
}
