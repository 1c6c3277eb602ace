import { type Case, defaultOf, paramTable, repairedCase, type SomeParams, sizesOf, workOf } from '../case.ts';
import type { Params, SizeParam } from '../params.ts';
import { EDGE_SIZES } from '../plan/arbitrary.ts';

/** The multiplications that one search may spend, so that a large failure does not take hours to shrink. */
const MAX_WORK = 2 ** 28;
/** For one finding's search. A case that has begun still runs to its end. */
const TIME_LIMIT_MS = 10_000;

/** Starts the clock, and gives a function that says whether there is time left. */
export function timeLimit(now = (): number => performance.now()): () => boolean {
  const deadline = now() + TIME_LIMIT_MS;
  return () => now() < deadline;
}

/** Sizes at the edge of a tile first, since a bug may skip the sizes between, and then by halving. */
function smallerSizes({ min = 1 }: SizeParam, size: number): number[] {
  const sizes = [min, ...EDGE_SIZES.filter((edge) => edge > min)];
  for (let cut = size - min; cut > 0; cut = Math.floor(cut / 2)) sizes.push(size - cut);
  return [...new Set(sizes)].filter((smaller) => smaller < size);
}

/** The params that differ from what they would be if left out. */
function unusualParams({ spec, params }: Case, usual: Params): string[] {
  const options = Object.entries(paramTable(spec)).filter(([name, { kind }]) => kind !== 'size' && name !== 'input');
  return options
    .filter(([name, param]) => params[name] !== (usual[name] ?? defaultOf(param, params)))
    .map(([name]) => name);
}

function complexityOf(testCase: Case, usual: Params): number {
  const sizes = sizesOf(testCase.spec).reduce((total, [name]) => total + Number(testCase.params[name]), 0);
  return sizes + unusualParams(testCase, usual).length;
}

/** Cases that are a step nearer to small sizes, defaults and the kernel's usual conventions. */
function* simplerCases(current: Case, usual: Params): Generator<Case> {
  const { spec, params } = current;
  const unusual = unusualParams(current, usual);
  const changes: SomeParams[] = [
    Object.fromEntries(sizesOf(spec).map(([name, { min = 1 }]) => [name, min])),
    ...unusual.map((name) => ({ [name]: usual[name] })),
    ...sizesOf(spec).flatMap(([name, param]) =>
      smallerSizes(param, Number(params[name])).map((size) => ({ [name]: size })),
    ),
  ];
  // A default that follows from a size keeps following it.
  const kept = Object.entries(params).filter(([name]) => spec.params[name]?.kind !== 'real' || unusual.includes(name));
  for (const change of changes) {
    const candidate = repairedCase(spec, { ...Object.fromEntries(kept), ...change });
    if (candidate && complexityOf(candidate, usual) < complexityOf(current, usual)) yield candidate;
  }
}

/** The smallest case found that `stillFails`, in at most `maxTries` runs, and while it is `inTime`. */
export async function shrink(
  start: Case,
  usual: Params,
  maxTries: number,
  stillFails: (candidate: Case) => Promise<boolean>,
  inTime = timeLimit(),
): Promise<Case> {
  const tried = new Set<string>();
  let work = 0;
  const shrinkFrom = async (current: Case): Promise<Case> => {
    for (const candidate of simplerCases(current, usual)) {
      if (tried.size >= maxTries || work >= MAX_WORK || !inTime()) break;
      if (tried.has(candidate.id)) continue;
      tried.add(candidate.id);
      work += workOf(candidate);
      if (await stillFails(candidate)) return shrinkFrom(candidate);
    }
    return current;
  };
  return shrinkFrom(start);
}
