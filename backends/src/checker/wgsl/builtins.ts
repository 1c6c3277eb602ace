/** The built-in functions and constructors that only compute. */
import type { Type } from 'wesl/core';
import { COMPONENTWISE, OF_VECTORS, SIGNED, UNPACKING } from '../run/numbers.ts';
import { NotCovered } from '../run/watch.ts';
import type { Body, Value } from './body.ts';
import { kindsOf } from './layout.ts';
import { converted, dot, kindOf, rounded } from './operators.ts';

export function construct(body: Body, type: Type, args: readonly Value[]): Value {
  const given = args.flatMap((arg) => kindsOf(arg.type).map((kind, index) => ({ kind, part: arg.parts[index] })));
  const parts = kindsOf(type).map((kind, index) => {
    const number = given[index] ?? given[0];
    return number === undefined ? '0' : converted(body, number.part, number.kind, kind);
  });
  return { type, parts };
}

/** The code of each number of the result, before it is rounded. */
function resultOf(body: Body, name: string, args: readonly Value[], count: number): readonly string[] {
  const [first] = args;
  const each = (code: (index: number) => string): string[] => Array.from({ length: count }, (_, index) => code(index));
  const both = (a: string, b: string): string[] =>
    [a, b].flatMap((code) => first.parts.map((x) => code.replaceAll('$', x)));
  if (name === 'dot') return [dot(body, kindOf(first), first.parts, args[1].parts)];
  if (name === 'modf') return both('$ - Math.trunc($)', 'Math.trunc($)');
  if (name === 'frexp') return both('fractionOf($)', 'exponentOf($)');
  if (name === 'transpose' && first.type.kind === 'matrix') {
    const { rows, cols } = first.type;
    return each((index) => first.parts[(index % cols) * rows + Math.floor(index / cols)]);
  }
  if (Object.hasOwn(UNPACKING, name)) return each((index) => `UNPACKING.${name}(${first.parts[0]}, ${index})`);
  if (Object.hasOwn(COMPONENTWISE, name)) {
    const sign = SIGNED.includes(name) ? [Number(kindOf(first) === 'i32')] : [];
    return each((index) => `COMPONENTWISE.${name}(${[...args.map(({ parts }) => parts[index] ?? parts[0]), ...sign]})`);
  }
  if (!Object.hasOwn(OF_VECTORS, name)) throw new NotCovered(`the function ${name}`);
  const result = body.hold(`OF_VECTORS.${name}(${args.map(({ parts }) => `[${parts}]`)})`);
  return each((index) => `${result}[${index}]`);
}

export function callBuiltin(body: Body, name: string, args: readonly Value[], type: Type): Value {
  const kinds = kindsOf(type);
  const parts = resultOf(body, name, args, kinds.length);
  return { type, parts: parts.map((part, index) => body.hold(rounded(kinds[index], part))) };
}
