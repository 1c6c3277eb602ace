import { UsageError } from '@opdiff/harness/errors';
import type { Params } from '@opdiff/harness/params';
import { type CaseSelection, patternsOf } from './expectations.ts';

const TERM = /^(\w+)\s*(?:%\s*([1-9]\d*)\s*)?(!=|<=|>=|==?|<|>)\s*([\w.+-]+(?:\s*\|\s*[\w.+-]+)*)$/;
const ORDERINGS: Readonly<Record<string, (a: number, b: number) => boolean>> = {
  '<': (a, b) => a < b,
  '<=': (a, b) => a <= b,
  '>': (a, b) => a > b,
  '>=': (a, b) => a >= b,
};

/** `cols%64!=0`, `w_type=q4_0|q8_0`, `heads>kv_heads`. */
export interface Condition {
  readonly param: string;
  readonly modulus?: number;
  readonly operator: string;
  /** Any of them. Each is a value, or the name of another param. */
  readonly values: readonly string[];
}

export interface CaseParams {
  readonly id: string;
  readonly params: Params;
}

/** Terms between commas, all of which must hold. */
export function parsePattern(pattern: string): Condition[] {
  return pattern.split(',').map((text) => {
    const [, param, modulus, operator, values] = TERM.exec(text.trim()) ?? [];
    if (param === undefined) {
      const example = 'A pattern looks like "cols%64!=0, rows>8, w_type=q4_0|q8_0"';
      throw new UsageError(`${JSON.stringify(text.trim())} is not a condition. ${example}`);
    }
    return { param, modulus: modulus ? Number(modulus) : undefined, operator, values: values.split(/\s*\|\s*/) };
  });
}

export function termText({ param, modulus, operator, values }: Condition): string {
  return `${param}${modulus === undefined ? '' : `%${modulus}`}${operator}${values.join('|')}`;
}

export function holds({ param, modulus, operator, values }: Condition, params: Params): boolean {
  const value = modulus === undefined ? params[param] : Number(params[param]) % modulus;
  if (typeof value !== 'number') return values.includes(String(value)) ? operator.startsWith('=') : operator === '!=';
  const numbers = values.map((text) => Number(params[text] ?? text));
  if (operator in ORDERINGS) return numbers.some((number) => ORDERINGS[operator](value, number));
  return numbers.includes(value) === (operator !== '!=');
}

export function selected<Case extends CaseParams>(selection: CaseSelection, cases: readonly Case[]): Case[] {
  const patterns = patternsOf(selection).map(parsePattern);
  const isAll = selection.when === undefined && selection.cases === undefined;
  const [listed, excepted] = [new Set(selection.cases), new Set(selection.except)];
  const matches = ({ params }: Case): boolean => patterns.some((terms) => terms.every((term) => holds(term, params)));
  return cases.filter((each) => !excepted.has(each.id) && (isAll || listed.has(each.id) || matches(each)));
}
