/** Rewrites the constant expressions that `wesl` cannot evaluate into ones that it can. */
import {
  type AbstractElem,
  type ExpressionElem,
  elemScalar,
  evalConstExpr,
  refDecl,
  scalarToNumber,
  type TypeContext,
  typeOfExpr,
} from 'wesl/core';
import { COMPONENTWISE, ROUND, SIGNED } from '../run/numbers.ts';
import { childrenOf } from './tree.ts';

const HEX_FLOAT = /^0x(?=.*[.p])([\da-f]*)\.?([\da-f]*)(?:p([+-]?\d+)([fh]?))?$/i;

export function constantOf(expression: ExpressionElem, context: TypeContext): number | undefined {
  const value = evalConstExpr(expression, context);
  return value === null ? undefined : scalarToNumber(value);
}

export function literalOf(value: number, scalar: string): ExpressionElem {
  const span = { start: 0, end: 0 };
  if (scalar === 'bool') return { kind: 'literal', value: String(Boolean(value)), ...span };
  if (scalar === 'i32' && value === -(2 ** 31)) {
    // 2147483648i is out of range.
    const expression = literalOf(2 ** 31 - 1, scalar);
    return { kind: 'unary-expression', operator: { value: '~', ...span }, expression, ...span };
  }
  const isWhole = scalar === 'i32' || scalar === 'u32';
  const text = isWhole ? `${Math.trunc(value)}${scalar[0]}` : value.toExponential() + (scalar === 'f16' ? 'h' : 'f');
  const expression: ExpressionElem = { kind: 'literal', value: text.replace(/^-/, ''), ...span };
  return value < 0 ? { kind: 'unary-expression', operator: { value: '-', ...span }, expression, ...span } : expression;
}

/** Writes each hexadecimal float in decimal. */
export function inDecimal(node: AbstractElem): void {
  for (const child of childrenOf(node)) inDecimal(child);
  const match = node.kind === 'literal' && HEX_FLOAT.exec(node.value);
  if (!match) return;
  const [, whole, fraction, exponent = '0', suffix = ''] = match;
  const value = Number(`0x${whole}${fraction}`) * 2 ** (Number(exponent) - 4 * fraction.length);
  node.value = value.toExponential() + suffix;
}

function asFloat(left: ExpressionElem, context: TypeContext): ExpressionElem {
  const value = evalConstExpr(left, context);
  if (value === null || elemScalar(value.type)?.scalar !== 'abstract-int') return left;
  const span = { start: left.start, end: left.end };
  const right: ExpressionElem = { kind: 'literal', value: '1.0', ...span };
  return { kind: 'binary-expression', operator: { value: '*', span: [left.end, left.end] }, left, right, ...span };
}

/** Evaluates the bit functions, which may size an array, and makes floats of a matrix's whole numbers. */
export function foldConstants(node: AbstractElem, context: TypeContext, seen = new Set<AbstractElem>()): void {
  if (seen.has(node)) return;
  seen.add(node);
  const declared = node.kind === 'ref' ? refDecl(node.ident, context.bindings)?.declElem : undefined;
  for (const child of declared?.kind === 'const' ? [declared] : childrenOf(node)) foldConstants(child, context, seen);
  if (node.kind !== 'call-expression' || node.function.kind !== 'ref') return;
  const { ident } = node.function;
  const name = ident.originalName;
  if (/^mat[234]x[234]$/.test(name) && !refDecl(ident, context.bindings))
    node.arguments = node.arguments.map((argument) => asFloat(argument, context));
  if (!/(Bits?|Zeros)$/.test(name) || refDecl(ident, context.bindings) || !Object.hasOwn(COMPONENTWISE, name)) return;
  const args = node.arguments.map((argument) => constantOf(argument, context));
  if (!args.every((argument) => argument !== undefined)) return;
  const type = typeOfExpr(node, context);
  const kind = type.kind === 'scalar' && type.scalar === 'u32' ? 'u32' : 'i32';
  const sign = SIGNED.includes(name) ? [Number(kind === 'i32')] : [];
  Object.assign(node, literalOf(ROUND[kind](COMPONENTWISE[name](...args, ...sign)), kind));
}
