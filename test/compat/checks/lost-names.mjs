import ts from 'typescript';
import { compile, exportsOf, membersOfUnion } from './reports.mjs';

const { TypeFlags, SymbolFlags, SignatureKind } = ts;
const PLAIN =
  TypeFlags.StringLike | TypeFlags.NumberLike | TypeFlags.BigIntLike | TypeFlags.BooleanLike | TypeFlags.Null;

/**
 * The exports, members and union members that the `released` reports have and `today`'s lack.
 * Types are compared by what a user reaches through them, so one that isn't exported may be renamed or split.
 */
export function lostNames(released, today) {
  const { checker, sets } = compile([released, today]);
  const reports = new Set(sets[0].values());
  const isOurs = (declaration) => declaration === undefined || reports.has(declaration.getSourceFile());
  const lost = [];

  // Breadth first, so that a loss is told by its shortest path.
  const pending = [];
  const seen = new Map();
  /** A generic type can unfold for ever, so `from` and `to` are declarations where there are any. */
  function follow(path, old, candidates, from = old, to = candidates[0]) {
    const compared = seen.get(from) ?? new Set();
    if (compared.has(to)) return;
    seen.set(from, compared.add(to));
    pending.push([path, old, candidates]);
  }

  const partsOf = (type) => membersOfUnion(checker.getBaseConstraintOfType(type) ?? type);
  const placeOf = (symbol) => symbol.declarations?.[0] ?? symbol;
  const typeOf = (symbol) => checker.getTypeOfSymbol(symbol);
  const argumentsOf = (type) => (type.objectFlags & ts.ObjectFlags.Reference ? checker.getTypeArguments(type) : []);

  function compareExport(path, old, now) {
    for (const [meaning, typeFor] of [
      [SymbolFlags.Type, (symbol) => checker.getDeclaredTypeOfSymbol(symbol)],
      [SymbolFlags.Value, typeOf],
    ]) {
      if (!(old.flags & meaning)) continue;
      if (!(now?.flags & meaning)) return lost.push(path);
      pending.push([path, typeFor(old), [typeFor(now)]]);
    }
  }

  function compare(path, old, candidates) {
    const now = candidates.flatMap(partsOf);
    for (const part of partsOf(old)) {
      if (part.flags & PLAIN) {
        const isKept = now.some((type) => checker.isTypeAssignableTo(part, type));
        if (!isKept) lost.push(`${path}: ${checker.typeToString(part)}`);
      } else if (part.flags & (TypeFlags.Object | TypeFlags.Intersection)) {
        if (isOurs(part.symbol?.declarations?.[0])) compareMembers(path, part, now);
        else compareForeign(path, part, now);
      }
    }
  }

  /** Such as `Date`, `Promise<T>`, an array or `Omit<T, K>`. */
  function compareForeign(path, old, now) {
    if (old.objectFlags & ts.ObjectFlags.Mapped) return compareMembers(path, old, now);
    const same = now.filter((type) => type.symbol === old.symbol);
    if (same.length === 0 && !now.some((type) => checker.isTypeAssignableTo(old, type))) {
      // An array that became readonly, or the other way round.
      same.push(...now.filter((type) => checker.isArrayType(old) && checker.isArrayType(type)));
      if (same.length === 0) lost.push(`${path}: ${checker.typeToString(old)}`);
    }
    if (same.length === 0) return;
    argumentsOf(old).forEach((argument, index) => {
      follow(path, argument, same.map((type) => argumentsOf(type)[index]).filter(Boolean));
    });
  }

  function compareMembers(path, old, now) {
    for (const member of checker.getPropertiesOfType(old)) {
      // A member that a unique symbol names is a brand, which no user can reach.
      if (!isOurs(member.declarations?.[0]) || member.name.startsWith('__@')) continue;
      if (member.flags & SymbolFlags.Prototype) continue;
      const kept = now.map((type) => checker.getPropertyOfType(type, member.name)).filter(Boolean);
      if (kept.length === 0) lost.push(`${path}.${member.name}`);
      else follow(`${path}.${member.name}`, typeOf(member), kept.map(typeOf), placeOf(member), placeOf(kept[0]));
    }
    const values = old.getStringIndexType();
    if (values) follow(`${path}[]`, values, now.map((type) => type.getStringIndexType()).filter(Boolean));
    for (const kind of [SignatureKind.Call, SignatureKind.Construct]) {
      const overloads = now.flatMap((type) => checker.getSignaturesOfType(type, kind));
      for (const signature of checker.getSignaturesOfType(old, kind)) {
        if (signature.declaration && isOurs(signature.declaration)) compareSignature(path, signature, overloads);
      }
    }
  }

  function compareSignature(path, old, overloads) {
    if (overloads.length === 0) return lost.push(`${path}()`);
    const results = overloads.map((signature) => signature.getReturnType());
    follow(`${path}()`, old.getReturnType(), results, old.declaration, overloads[0].declaration ?? overloads[0]);
    old.parameters.forEach((parameter, index) => {
      const kept = overloads.map(({ parameters }) => parameters[index]).filter(Boolean);
      const at = `${path}(${parameter.name})`;
      if (kept.length === 0) lost.push(at);
      else follow(at, typeOf(parameter), kept.map(typeOf), placeOf(parameter), placeOf(kept[0]));
    });
  }

  for (const [specifier, report] of sets[0]) {
    const now = sets[1].has(specifier) ? exportsOf(checker, sets[1].get(specifier)) : [];
    for (const old of exportsOf(checker, report)) {
      compareExport(
        `${specifier} ${old.name}`,
        old,
        now.find(({ name }) => name === old.name),
      );
    }
  }
  for (const next of pending) compare(...next);
  return [...new Set(lost)];
}
