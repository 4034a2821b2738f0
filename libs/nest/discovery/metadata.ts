/** Combines the metadata of the functions, or the classes, that have stood in one another's place. */
import { ENHANCER_METADATA } from '../internals/metadata-keys.js';

/** What `target` lacks of the metadata of `versions`, which are oldest first. Enhancers add up; otherwise the newest wins. */
export function missingMetadata(target: object, versions: readonly object[]): Map<unknown, unknown> {
  const merged = new Map<unknown, unknown>();
  for (const version of versions.includes(target) ? versions : [...versions, target]) {
    for (const key of Reflect.getMetadataKeys(version)) {
      const value: unknown = Reflect.getMetadata(key, version);
      merged.set(key, ENHANCER_METADATA.includes(key) ? union(merged.get(key), value) : value);
    }
  }
  for (const [key, value] of merged) if (value === Reflect.getMetadata(key, target)) merged.delete(key);
  return merged;
}

export function addMissingMetadata(target: object, versions: readonly object[]): void {
  for (const [key, value] of missingMetadata(target, versions)) Reflect.defineMetadata(key, value, target);
}

/** For a class and what a decorator returned for it, such as a proxy. Nest reads from either, depending on its version. */
export function shareMetadata(classes: readonly object[]): void {
  for (const target of classes) addMissingMetadata(target, classes);
}

/** An enhancer that a wrapper has copied counts once. Gives `later` itself if that has them all. */
function union(earlier: unknown, later: unknown): unknown {
  if (!Array.isArray(earlier) || !Array.isArray(later)) return later;
  const dropped = (earlier as unknown[]).filter((enhancer) => !later.includes(enhancer));
  return dropped.length === 0 ? later : [...dropped, ...(later as unknown[])];
}
