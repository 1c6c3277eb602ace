/** A literal such as `1` has no type of its own until it meets one. */
import { type ConstValue, elemScalar, type ScalarKind, scalarType, type Type } from 'wesl/core';
import { type Kind, ROUND } from '../run/numbers.ts';
import type { Value } from './body.ts';
import { kindsOf } from './layout.ts';

export function scalarIn(type: Type): ScalarKind | undefined {
  return type.kind === 'array' || type.kind === 'atomic' ? scalarIn(type.elem) : elemScalar(type)?.scalar;
}

/** The type that numbers of these types have when they meet. */
export function commonKind(types: readonly Type[], wanted?: ScalarKind): ScalarKind | undefined {
  const kinds = types.map(scalarIn);
  const concrete = kinds.find((kind) => kind !== undefined && kind !== 'bool' && !kind.startsWith('abstract'));
  return concrete ?? wanted ?? (kinds.includes('abstract-float') ? 'f32' : undefined);
}

function settledKind(kind: ScalarKind, wanted: ScalarKind | undefined): ScalarKind {
  if (kind === 'abstract-float') return wanted === 'f16' ? 'f16' : 'f32';
  if (kind !== 'abstract-int') return kind;
  return wanted === undefined || wanted === 'bool' ? 'i32' : settledKind(wanted, undefined);
}

/** With a concrete type for each abstract one: `wanted` if it can be. */
export function settled(type: Type, wanted?: ScalarKind): Type {
  if (type.kind === 'scalar') return scalarType(settledKind(type.scalar, wanted));
  if (type.kind === 'array') return { ...type, elem: settled(type.elem, wanted) };
  if (type.kind === 'vector' || type.kind === 'matrix')
    return { ...type, elem: scalarType(settledKind(type.elem.scalar, wanted)) };
  if (type.kind !== 'struct' || type.structElem !== undefined) return type;
  return { ...type, members: type.members.map((member) => ({ ...member, type: settled(member.type) })) };
}

function numbersIn(constant: ConstValue): number[] {
  return constant.kind === 'scalar' ? [Number(constant.value)] : constant.elements.flatMap(numbersIn);
}

/** Whole numbers are left as they are: one that goes into `f32(…)` may be past any integer type. */
function literalOf(number: number, kind: Kind): string {
  const value = kind === 'f32' || kind === 'f16' ? ROUND[kind](number) : number;
  return value < 0 || Object.is(value, -0) ? `(-${-value})` : String(value);
}

export function constantValue(constant: ConstValue, type: Type): Value {
  const kinds = kindsOf(type);
  return { type, parts: numbersIn(constant).map((number, index) => literalOf(number, kinds[index])) };
}
