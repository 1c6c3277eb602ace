import { type Case, sizeNames, workOf } from '../../case.ts';

/** What sets a case apart: the value of each choice, and of each size its power of four and whether it is odd. */
function traitsOf({ spec, params }: Case): string[] {
  const sizes = sizeNames(spec);
  return Object.entries(params).flatMap(([name, value]) => {
    if (spec.params[name]?.kind === 'real') return [];
    if (!sizes.includes(name)) return `${name}=${value}`;
    return `${name}:${Math.ceil(Math.log2(Number(value) + 1) / 2)}:${Number(value) % 2}`;
  });
}

/** From the least work up. A case is `varied` if it has a trait that no smaller one has. */
export function byVariety(cases: readonly Case[]): Record<'varied' | 'others', Case[]> {
  const work = new Map(cases.map((testCase) => [testCase, workOf(testCase)]));
  const seen = new Set<string>();
  const picked: Record<'varied' | 'others', Case[]> = { varied: [], others: [] };
  for (const testCase of cases.toSorted((a, b) => Number(work.get(a)) - Number(work.get(b)))) {
    const before = seen.size;
    for (const trait of traitsOf(testCase)) seen.add(trait);
    picked[seen.size > before ? 'varied' : 'others'].push(testCase);
  }
  return picked;
}

/** No size of it is less than the other's. */
export function isAsLarge({ spec, params }: Case, other: Case): boolean {
  return sizeNames(spec).every((name) => Number(params[name]) >= Number(other.params[name]));
}
