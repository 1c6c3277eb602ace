import fc from 'fast-check';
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
  const halving = [...fc.integer({ min, max: size }).shrink(size, undefined)].map(({ value }) => value);
  return [...new Set([min, ...EDGE_SIZES.filter((edge) => edge > min), ...halving])].filter(
    (smaller) => smaller < size,
  );
}

/** An arbitrary that only shrinks: toward small sizes, defaults and the kernel's usual conventions. */
class SimplerCases extends fc.Arbitrary<Case> {
  private readonly start: Case;
  private readonly usual: Params;

  constructor(start: Case, usual: Params) {
    super();
    this.start = start;
    this.usual = usual;
  }

  generate(): fc.Value<Case> {
    return new fc.Value(this.start, undefined);
  }

  canShrinkWithoutContext(_value: unknown): _value is Case {
    return true;
  }

  shrink(current: Case): fc.Stream<fc.Value<Case>> {
    return fc.stream(this.simpler(current));
  }

  /** The params that differ from what they would be if left out. */
  private unusual({ spec, params }: Case): string[] {
    const options = Object.entries(paramTable(spec)).filter(([name, { kind }]) => kind !== 'size' && name !== 'input');
    return options
      .filter(([name, param]) => params[name] !== (this.usual[name] ?? defaultOf(param, params)))
      .map(([name]) => name);
  }

  private complexity(testCase: Case): number {
    return sizesOf(testCase.spec).reduce(
      (total, [name]) => total + Number(testCase.params[name]),
      this.unusual(testCase).length,
    );
  }

  private *simpler(current: Case): Generator<fc.Value<Case>> {
    const { spec, params } = current;
    const unusual = this.unusual(current);
    const changes: SomeParams[] = [
      Object.fromEntries(sizesOf(spec).map(([name, { min = 1 }]) => [name, min])),
      ...unusual.map((name) => ({ [name]: this.usual[name] })),
      ...sizesOf(spec).flatMap(([name, param]) =>
        smallerSizes(param, Number(params[name])).map((size) => ({ [name]: size })),
      ),
    ];
    // A default that follows from a size keeps following it.
    const kept = Object.entries(params).filter(
      ([name]) => spec.params[name]?.kind !== 'real' || unusual.includes(name),
    );
    for (const change of changes) {
      const candidate = repairedCase(spec, { ...Object.fromEntries(kept), ...change });
      if (candidate && this.complexity(candidate) < this.complexity(current)) yield new fc.Value(candidate, undefined);
    }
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
  const verdicts = new Map([[start.id, true]]);
  let work = 0;
  let thrown: { error: unknown } | undefined;
  const passes = async (candidate: Case): Promise<boolean> => {
    const affordable = thrown === undefined && verdicts.size <= maxTries && work < MAX_WORK && inTime();
    if (affordable && !verdicts.has(candidate.id)) {
      work += workOf(candidate);
      try {
        verdicts.set(candidate.id, await stillFails(candidate));
      } catch (error) {
        // fast-check would take a throw for a failure of the candidate.
        thrown = { error };
      }
    }
    return verdicts.get(candidate.id) !== true;
  };
  const details = await fc.check(fc.asyncProperty(new SimplerCases(start, usual), passes), { numRuns: 1, seed: 0 });
  if (thrown !== undefined) throw thrown.error;
  return details.counterexample?.[0] ?? start;
}
