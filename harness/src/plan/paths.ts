import { type Case, sizeNames } from '../case.ts';
import { type DType, isNarrow } from '../dtype.ts';
import type { Params } from '../params.ts';
import { isNarrowPrecision } from '../precision.ts';
import type { TestedKernel } from '../trial/kernel.ts';
import type { Path } from './named.ts';
import { changed } from './search.ts';

/** All that may be f16, or bf16, at once; then each further value alone. */
function furtherConventions({ conventions }: TestedKernel): Params[] {
  const entries = Object.entries(conventions);
  const allIn = (format: string): Params =>
    Object.fromEntries(entries.filter(([, values]) => values.includes(format)).map(([name]) => [name, format]));
  return [
    allIn('bf16'),
    allIn('f16'),
    ...entries.flatMap(([name, values]) => values.slice(1).map((value) => ({ [name]: value }))),
  ];
}

/** For each size, the case in which it is largest: a kernel may narrow only for a prompt, or for long rows. */
function largestOf(cases: readonly Case[], start: Case): Case[] {
  const largestIn = (name: string): Case =>
    cases.reduce((a, b) => (Number(b.params[name]) > Number(a.params[name]) ? b : a), start);
  return [...new Set([start, ...sizeNames(start.spec).map(largestIn)])];
}

/** The usual conventions, and the first ones for each other precision that the kernel declares. All cases are supported. */
export async function pathsOf(kernel: TestedKernel, start: Case, named: readonly Case[]): Promise<Path[]> {
  const sizes = sizeNames(start.spec);
  const shapes = largestOf(named, start).map(({ params }) =>
    Object.fromEntries(sizes.map((name) => [name, params[name]])),
  );
  // A stand-in's calls are checked as their own ops.
  const tried = (kernel.standIn ? [{}] : [{}, ...furtherConventions(kernel)]).map((conventions) => ({
    conventions,
    cases: (kernel.standIn ? [{}] : shapes).flatMap((shape) => changed(start, { ...shape, ...conventions })),
  }));
  await kernel.ask(tried.flatMap(({ cases }) => cases));
  const byPrecision = new Map<string, Path>();
  for (const [index, { conventions, cases }] of tried.entries()) {
    const precisions = cases.flatMap((testCase) => kernel.knownPrecision(testCase) ?? []);
    const key = [...new Set(precisions.map((precision) => JSON.stringify(precision)))].join();
    if (precisions.length === 0 || byPrecision.has(key)) continue;
    const isStoredNarrow = index === 0 && isNarrow((start.params.act_type ?? 'f32') as DType);
    byPrecision.set(key, { conventions, isNarrow: isStoredNarrow || precisions.some(isNarrowPrecision) });
  }
  return [...byPrecision.values()];
}
