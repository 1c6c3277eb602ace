import { messageOf, UsageError } from '@opdiff/harness/errors';
import { OpSpec, type SomeOp } from '@opdiff/harness/op-spec';
import type { Fields } from '@opdiff/harness/validate';
import { ALL_OPS, OPS } from '@opdiff/ops/index';
import { checkSpec } from './check-spec.ts';
import { shareReference } from './same-reference.ts';

/** Also by shape, since a user's module may have its own copy of `OpSpec`. */
function isSpec(value: unknown): boolean {
  return value instanceof OpSpec || typeof (value as Partial<OpSpec> | undefined)?.reference === 'function';
}

function isSpecOrClass(value: unknown): boolean {
  return isSpec(typeof value === 'function' ? value.prototype : value);
}

function instanceOf(value: unknown, origin: string): SomeOp {
  if (!isSpecOrClass(value))
    throw new UsageError(`specs in ${origin} must list classes that extend FormulaSpec or OpSpec`);
  if (typeof value !== 'function') return value as SomeOp;
  try {
    return Reflect.construct(value, []);
  } catch (error) {
    throw new UsageError(`new ${value.name}() in ${origin} threw: ${messageOf(error)}`);
  }
}

function checked(op: SomeOp, origin: string): OpSpec {
  // A spec that does not extend this copy of `OpSpec` lacks its defaults.
  for (const [key, value] of Object.entries(Reflect.construct(OpSpec, []))) {
    if (Reflect.get(op, key) === undefined) Reflect.set(op, key, value);
  }
  // A reference of the user's may be slow, or its bound untried, at sizes that its own cases never reach.
  if (!('compute' in op) && Reflect.get(op, 'crossesLimits') === undefined) Reflect.set(op, 'crossesLimits', false);
  return markedIfBuiltIn(checkSpec(op, origin));
}

export function markedIfBuiltIn(spec: OpSpec): OpSpec {
  return Object.hasOwn(OPS, spec.name) ? Object.assign(spec, { replacesBuiltIn: true }) : spec;
}

export function nameTaken({ name }: SomeOp, origin: string): UsageError {
  return new UsageError(`${origin} has the op "${name}", and another of your ops has that name already. Rename one`);
}

/** A user's spec classes or instances, as checked instances. `origin` says where they were given. */
export function ownSpecs(given: unknown, origin: string): OpSpec[] {
  const values = new Set([given ?? []].flat());
  const hasInstance = (value: unknown): boolean => [...values].some((other) => other?.constructor === value);
  const ops = [...values].filter((value) => !hasInstance(value)).map((value) => instanceOf(value, origin));
  const specs = ops.map((op) => checked(op, origin));
  const clash = ops.find((op) => ops.some((other) => other.name === op.name && other.constructor !== op.constructor));
  if (clash !== undefined) throw nameTaken(clash, origin);
  return withSpecs([], specs);
}

/** The specs that a module exports, and those that its default export lists in `specs`. */
export function specsOfModule(exports: Fields, path: string): OpSpec[] {
  const listed = Object(exports.default).specs ?? [];
  return ownSpecs([...Object.values(exports).flat().filter(isSpecOrClass), listed].flat(), path);
}

export function isUsers(spec: OpSpec): boolean {
  return !ALL_OPS.includes(spec);
}

/** Adds users' ops, each in place of a built-in op of its name. Several backends may bring the same one: the first stays. */
export function withSpecs(known: readonly OpSpec[], more: readonly OpSpec[]): OpSpec[] {
  const byName = new Map(known.map((spec) => [spec.name, spec]));
  for (const spec of more) {
    const earlier = byName.get(spec.name);
    if (earlier === undefined || !isUsers(earlier)) byName.set(spec.name, spec);
    else shareReference(earlier, spec);
  }
  return [...byName.values()];
}
