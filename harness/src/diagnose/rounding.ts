/** Finds the undeclared rounding that a kernel's errors look like, if there is one. */
import { isOutOfRange } from '../conventions.ts';
import { spread } from '../helpers.ts';
import { SUM_ROLES } from '../precision.ts';
import { type Candidate, candidatesFor, type Declaration, type DeclaredSample, judgeUnder } from './declarations.ts';
import { biasOf, median } from './error-shape.ts';

/** Each role's radii are worked out for this many failures and passes. */
const FAILURES_MEASURED = 12;
const PASSES_MEASURED = 4;
/** The declarations that are held against the failures, and those that are then tried on the whole op. */
const MAX_TRIED = 250;
const MAX_KEPT = 4;
/** The first may leave a few failures, so that a second bug is not put down to a further rounding. */
const MAX_OUTLIERS = 3;
/** Where a rounding widens the radius this much, a kernel that does it and does not say so fails. */
const VISIBLE_WIDTH = 16;
/**
 * Errors that stay below `ratio` are not of that rounding, nor are those in under `share` of the cases that would show
 * it. Operands may be rounded on one of a kernel's paths only. An accumulator's radius is for the worst order of
 * summation, so its errors lie further inside; but it covers so much that it must show in most cases.
 */
const LEAST = { operands: { ratio: 1 / 32, share: 1 / 4 }, sums: { ratio: 1 / 80, share: 1 / 2 } };
/** Errors that none of these cover are no rounding. */
const WIDEST: readonly Declaration[] = [
  { operands: 'bf16', accumulate: 'bf16', angle: 'stepped' },
  { operands: 'f16', accumulate: 'f16' },
  { operands: 'bf16', accumulate: 'bf16', activations: 'q8', q8_block: 'row' },
];

const SUBJECTS: Readonly<Record<string, string>> = {
  weights: 'the weights',
  activations: 'the activations',
  cache: 'the keys and values',
  attention: 'the queries, scores or softmax weights',
  dot_sum: "the product's accumulator",
  score_sum: 'the accumulator of q·k',
  value_sum: 'the accumulator of the weighted values',
  row_sum: "a row's accumulator",
  accumulate: 'an accumulator',
};

/** `the errors have the size of rounding the weights to f16` */
export function describeRounding({ rounding, angle, q8_block: _, ...formats }: Declaration): string {
  const parts = Object.entries(formats).map(
    ([role, format]) => `${SUBJECTS[role]} to ${format === 'q8' ? '8 bits' : format}`,
  );
  if (angle !== undefined) return 'the errors have the size of stepping the angle by addition';
  if (rounding === 'any')
    return `the errors have the size and the bias of truncating ${parts.join(' and ') || 'in f32'}`;
  return `the errors have the size of rounding ${parts.join(' and ')}, and no bias`;
}

/** The tightest declarations under which these failures would pass, if the errors have their size and their bias. */
export function likelyRoundings(failures: readonly DeclaredSample[], passes: readonly DeclaredSample[]): Candidate[] {
  const isRandom = ({ arithmetic }: DeclaredSample): boolean => arithmetic.independent;
  const typical = spread(failures.some(isRandom) ? failures.filter(isRandom) : failures, FAILURES_MEASURED);
  const bias = biasOf(typical);
  if (bias === 'other') return [];
  const truncates = bias === 'toward zero';

  // The failures that refused the last declaration are likely to refuse the next.
  const queue = [...failures];
  const refusalsOf = (declaration: Declaration, allowed: number): number => {
    let refusals = 0;
    for (let at = 0; at < queue.length && refusals <= allowed; at++) {
      const { drawn, precision } = queue[at];
      if (isOutOfRange(drawn, { ...precision, ...declaration }) || judgeUnder(declaration, queue[at]).wrong === 0)
        continue;
      queue.unshift(...queue.splice(at, 1));
      refusals++;
    }
    return refusals;
  };
  const outliers = Math.min(MAX_OUTLIERS, Math.floor(failures.length / 10));
  const start: Declaration = truncates ? { rounding: 'any' } : {};
  if (WIDEST.every((widest) => refusalsOf({ ...widest, ...start }, outliers) > outliers)) return [];

  const randomPasses = passes.filter(isRandom);
  const measured = spread(randomPasses, PASSES_MEASURED);
  const isCredible = ({ declaration, widths }: Candidate): boolean => {
    const ratio = median(typical.map((sample) => judgeUnder(declaration, sample).ratio));
    const widened = widths.slice(typical.length).filter((width) => width > VISIBLE_WIDTH).length;
    const unmoved = widened && (widened / measured.length) * randomPasses.length;
    const least = Object.keys(declaration).some((role) => role in SUM_ROLES || role === 'accumulate')
      ? LEAST.sums
      : LEAST.operands;
    return ratio >= least.ratio && failures.length >= least.share * (failures.length + unmoved);
  };
  const kept: Candidate[] = [];
  for (const candidate of candidatesFor(typical, measured, truncates).slice(0, MAX_TRIED)) {
    // A guess that is needed for a few failures only would hide a bug.
    if (kept[0]?.isSeen && !candidate.isSeen) continue;
    const allowed = kept.length === 0 ? outliers : 0;
    if (refusalsOf(candidate.declaration, allowed) > allowed) continue;
    if (!isCredible(candidate) || kept.push(candidate) === MAX_KEPT) break;
  }
  // If other roles explain the outliers too, they are no second bug.
  const [first, second] = kept.map(({ declaration }) => declaration);
  const isWidened = second === undefined || Object.keys(first).every((role) => role in second);
  return isWidened || refusalsOf(first, 0) === 0 ? kept : kept.slice(1);
}
