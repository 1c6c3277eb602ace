import { messageOf, UsageError } from '@opdiff/harness/errors';
import { OpSpec } from '@opdiff/harness/op-spec';
import { OPS } from '@opdiff/ops/index';
import { checkSpec } from './check-spec.ts';

/** Also by shape, since a user's module may have its own copy of `OpSpec`. */
function isSpec(value: unknown): boolean {
  return value instanceof OpSpec || typeof (value as Partial<OpSpec> | undefined)?.reference === 'function';
}

function isSpecOrClass(value: unknown): boolean {
  return isSpec(typeof value === 'function' ? value.prototype : value);
}

function instanceOf(value: unknown, origin: string): OpSpec {
  if (!isSpecOrClass(value)) throw new UsageError(`specs in ${origin} must list classes that extend OpSpec`);
  if (typeof value !== 'function') return value as OpSpec;
  try {
    return Reflect.construct(value, []);
  } catch (error) {
    throw new UsageError(`new ${value.name}() in ${origin} threw: ${messageOf(error)}`);
  }
}

/** A user's spec classes or instances, as checked instances. `origin` says where they were given. */
export function ownSpecs(given: unknown, origin: string): OpSpec[] {
  const values = new Set([given ?? []].flat());
  const hasInstance = (value: unknown): boolean => [...values].some((other) => other?.constructor === value);
  const specs = [...values].filter((value) => !hasInstance(value)).map((value) => instanceOf(value, origin));
  for (const spec of specs) {
    checkSpec(spec, origin);
    const first = specs.find(({ name }) => name === spec.name) as OpSpec;
    if (Object.hasOwn(OPS, spec.name) || first.constructor !== spec.constructor) throw nameTaken(spec, origin);
  }
  return withSpecs([], specs);
}

export function nameTaken({ name }: OpSpec, origin: string): UsageError {
  return new UsageError(`${origin} has the op "${name}", and there is one of that name already. Rename it`);
}

/** The specs that a module exports, and those that its default export lists in `specs`. */
export function specsOfModule(exports: Readonly<Record<string, unknown>>, path: string): OpSpec[] {
  const listed = (exports.default as { specs?: unknown } | undefined)?.specs ?? [];
  return ownSpecs([...Object.values(exports).flat().filter(isSpecOrClass), listed].flat(), path);
}

/** Adds the ops with new names: several backends may well bring the same one. */
export function withSpecs(known: readonly OpSpec[], more: readonly OpSpec[]): OpSpec[] {
  return [...known, ...more].filter((spec, index, all) => all.findIndex(({ name }) => name === spec.name) === index);
}
