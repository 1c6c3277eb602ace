import type { Case } from '../case.ts';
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

/** The usual conventions, and the first ones for each other precision that the kernel declares. `start` is supported. */
export async function pathsOf(kernel: TestedKernel, start: Case): Promise<Path[]> {
  const tried = [{}, ...furtherConventions(kernel)].flatMap((conventions) =>
    changed(start, conventions).map((testCase) => ({ conventions, testCase })),
  );
  const answers = await kernel.ask(tried.map(({ testCase }) => testCase));
  const byPrecision = new Map<string, Path>();
  for (const [index, answer] of answers.entries()) {
    // A stand-in's calls are checked as their own ops.
    if ('reason' in answer || (kernel.standIn && index > 0)) continue;
    const key = JSON.stringify(answer.precision);
    const isStoredNarrow = index === 0 && isNarrow((start.params.act_type ?? 'f32') as DType);
    const path = {
      conventions: tried[index].conventions,
      isNarrow: isStoredNarrow || isNarrowPrecision(answer.precision),
    };
    if (!byPrecision.has(key)) byPrecision.set(key, path);
  }
  return [...byPrecision.values()];
}
