/**
 * A probe of the scale of scores that are products. A scale that is no power of two, or a cap, rounds each score by as much
 * as a fault of 3% moves it. Over many unlike scores those roundings cancel, and the fault shows in the output's gain.
 */
import type { Stream } from '../random.ts';
import type { Formula, Step } from './step.ts';
import { reductionsOf, type Scoring, type Sweep, scoresIn, storedSide, sweepsOf } from './sweeps.ts';

/**
 * The second key's score, beside the first one's 0. Its weight σ(s) moves by |s|·σ(−s) times the scale's error, which is
 * from 0.9 to 2 here. `UNSEEN_GAIN` has room for that: log₂e counts twice, and there is no 1/n.
 */
const SCORES = [-2.2, -1.2] as const;
/** Queries past a head's size repeat the earlier ones, and round as those do. */
const MIN_UNLIKE_QUERIES = 16;

/** The first softmax whose queries and keys go into their product as they are stored. */
export function pairedSweep(formula: Formula): Sweep | undefined {
  return sweepsOf(formula).find(({ reduction, scoring }) => {
    if (scoring === undefined) return false;
    const [product] = scoresIn(reduction.args[0]).filter(({ kind }) => kind === 'matmul');
    const stored = product?.args.flatMap(scoresIn) ?? [];
    const { keys, queries } = scoring;
    const isSpread = queries.length >= Math.min(queries.rows, MIN_UNLIKE_QUERIES);
    return isSpread && stored.includes(keys.input) && stored.includes(queries.input);
  });
}

/** Each query sees two keys, and only the second has a value. `dead` is the element of a key that must not count. */
export function pairValues(input: Step, formula: Formula, dead: number): (index: number, stream: Stream) => number {
  const sweep = pairedSweep(formula) as Sweep;
  const { keys, keyTerms, queries } = sweep.scoring as Scoring;
  if (input === keys.input) {
    // The usual scale is the inverse of this.
    const root = Math.sqrt(keyTerms.length);
    return (index, stream) => {
      const place = keys.placeOf(index);
      if (place === 0) return 0;
      return place === 1 ? root * stream.uniform(index, ...SCORES) : dead;
    };
  }
  const values = reductionsOf(formula)
    .flatMap((step) => (step.kind === 'matmul' ? (storedSide(step) ?? []) : []))
    .find((side) => side.input === input && side.length === keys.length && input !== queries.input);
  return values ? (index) => Number(values.placeOf(index) === 1) : sweep.valuesOf(input, 1, 0, () => 0);
}
