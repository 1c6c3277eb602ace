/** WGSL's operators and conversions, as JavaScript. */
import { boolType, matType, type Type, vecType } from 'wesl/core';
import type { Kind } from '../run/numbers.ts';
import type { Body, Value } from './body.ts';
import { kindsOf } from './layout.ts';

export const COMPARISONS = ['==', '!=', '<', '<=', '>', '>='];

const isWhole = (kind: Kind): boolean => kind === 'i32' || kind === 'u32';

/** Of its first number. */
export function kindOf({ type }: Pick<Value, 'type'>): Kind {
  return kindsOf(type)[0];
}

/** A double has over twice the digits of an f32, so rounding its result gives that of f32 arithmetic. */
export function rounded(kind: Kind, code: string): string {
  if (kind === 'bool') return code;
  if (isWhole(kind)) return `(${code}) ${kind === 'i32' ? '|' : '>>>'} 0`;
  return `${kind === 'f32' ? 'Math.fround' : 'toF16'}(${code})`;
}

export function operation(operator: string, kind: Kind, a: string, b: string): string {
  // The plus is for a NaN that keeps its bits: that is an object, and equal to itself.
  if (COMPARISONS.includes(operator)) return `+${a} ${operator} ${b} ? 1 : 0`;
  if (isWhole(kind)) {
    const call = { '*': 'Math.imul', '/': 'quotient', '%': 'remainder' }[operator];
    if (call !== undefined) return rounded(kind, `${call}(${a}, ${b})`);
  }
  return rounded(kind, `${a} ${operator === '>>' && kind === 'u32' ? '>>>' : operator} ${b}`);
}

export function unary(body: Body, operator: string, operand: Value): Value {
  const code = (part: string): string => (operator === '!' ? `${part} ^ 1` : rounded(kindOf(operand), operator + part));
  return { type: operand.type, parts: operand.parts.map((part) => body.hold(code(part))) };
}

export function dot(body: Body, kind: Kind, a: readonly string[], b: readonly string[]): string {
  const terms = a.map((part, index) => operation('*', kind, part, b[index]));
  return body.hold(terms.reduce((total, term) => operation('+', kind, `(${total})`, `(${term})`)));
}

/** Matrices are lists of columns. A vector is a row on the left, and a column on the right. */
function product(body: Body, left: Value, right: Value): Value {
  const inner = left.type.kind === 'matrix' ? left.type.cols : left.parts.length;
  const [rows, cols] = [left, right].map(({ parts }) => (parts.length / inner) as 2 | 3 | 4);
  const parts = Array.from({ length: rows * cols }, (_, at) => {
    const row = left.parts.filter((_, index) => index % rows === at % rows);
    const first = Math.floor(at / rows) * inner;
    return dot(body, kindOf(left), row, right.parts.slice(first, first + inner));
  });
  const elem = { kind: 'scalar', scalar: kindOf(left) } as const;
  const isMatrix = left.type.kind === right.type.kind;
  return { type: isMatrix ? matType(cols, rows, elem) : vecType(parts.length as 2 | 3 | 4, elem), parts };
}

export function binary(body: Body, operator: string, left: Value, right: Value): Value {
  const shapes = [left.type.kind, right.type.kind];
  if (operator === '*' && shapes.includes('matrix') && !shapes.includes('scalar')) return product(body, left, right);
  const { type, parts: widest } = left.parts.length >= right.parts.length ? left : right;
  const parts = widest.map((_, index) => {
    const [a, b] = [left, right].map((side) => side.parts[index] ?? side.parts[0]);
    return body.hold(operation(operator, kindOf(left), a, b));
  });
  if (!COMPARISONS.includes(operator)) return { type, parts };
  return { type: type.kind === 'vector' ? vecType(type.size, boolType) : boolType, parts };
}

export function converted(body: Body, part: string, from: Kind, to: Kind): string {
  if (from === to) return part;
  if (to === 'bool') return body.hold(`${part} != 0 ? 1 : 0`);
  const truncates = isWhole(to) && (from === 'f32' || from === 'f16');
  return body.hold(truncates ? `to${to.toUpperCase()}(${part})` : rounded(to, part));
}

export function bitcast(body: Body, value: Value, type: Type): Value {
  const [from, to] = [kindOf(value), kindOf({ type })];
  if (from === to) return { type, parts: value.parts };
  const words = value.parts.flatMap((part, index, all) => {
    if (from !== 'f16') return from === 'f32' ? `bitsOfF32(${part})` : part;
    return index % 2 === 0 ? `(bitsOfF16(${part}) | bitsOfF16(${all[index + 1]}) << 16)` : [];
  });
  const parts = words.flatMap((word) => {
    if (to === 'f16') return [`f16OfBits(${word} & 0xffff)`, `f16OfBits(${word} >>> 16)`];
    return to === 'f32' ? `f32OfBits(${word})` : rounded(to, word);
  });
  return { type, parts: parts.map((part) => body.hold(part)) };
}
