/** Finds the undeclared rounding that a kernel's errors look like, if there is one. */
import type { Case } from '../case.ts';
import { type Precision, usesF16 } from '../precision.ts';
import { type Candidate, candidatesFor, type Declaration, type DeclaredSample, judgeUnder } from './declarations.ts';
import { biasOf, median } from './error-shape.ts';
import { spread } from './match.ts';

/** Each role's radii are worked out for this many failures and passes. */
const FAILURES_MEASURED = 12;
const PASSES_MEASURED = 4;
/** The declarations that are held against the failures, and those that are then tried on the whole op. */
const MAX_TRIED = 250;
const MAX_KEPT = 3;
/** A radius is a worst case, but errors that stay below this share of it are not of that rounding. */
const MIN_RATIO = 1 / 20;
/** Where a rounding widens the radius this much, a kernel that does it and does not say so fails. */
const TELLING_WIDTH = 16;
/** It may be on one of the kernel's paths only. */
const MIN_SHARE_FAILING = 1 / 4;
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

/** A kernel that declares f16 is not given what f16 cannot hold. */
export function isInRange({ spec, params }: Case, precision: Precision): boolean {
  return !(spec.families[String(params.input)].pastF16 && usesF16(precision));
}

/** The tightest declarations under which these failures would pass, if the errors have their size and their bias. */
export function likelyRoundings(failures: readonly DeclaredSample[], passes: readonly DeclaredSample[]): Declaration[] {
  const isRandom = ({ arithmetic }: DeclaredSample): boolean => arithmetic.independent;
  const typical = spread(failures.some(isRandom) ? failures.filter(isRandom) : failures, FAILURES_MEASURED);
  const bias = biasOf(typical);
  if (bias === 'other') return [];
  const truncates = bias === 'toward zero';

  // The failure that refused the last declaration is likely to refuse the next.
  const queue = [...failures];
  const coversAll = (declaration: Declaration): boolean => {
    const refusing = queue.findIndex(
      (sample) =>
        isInRange(sample.drawn, { ...sample.precision, ...declaration }) && judgeUnder(declaration, sample).wrong > 0,
    );
    if (refusing > 0) queue.unshift(...queue.splice(refusing, 1));
    return refusing < 0;
  };
  if (!WIDEST.some((widest) => coversAll({ ...widest, ...(truncates && { rounding: 'any' }) }))) return [];

  const randomPasses = passes.filter(isRandom);
  const measured = spread(randomPasses, PASSES_MEASURED);
  const isCredible = ({ declaration, widths }: Candidate): boolean => {
    const ratio = median(typical.map((sample) => judgeUnder(declaration, sample).ratio));
    const telling = widths.slice(typical.length).filter((width) => width > TELLING_WIDTH).length;
    const unmoved = telling && (telling / measured.length) * randomPasses.length;
    if (globalThis.process?.env.DIAG)
      console.log('   ', JSON.stringify(declaration), ratio.toFixed(3), unmoved, failures.length);
    return ratio >= MIN_RATIO && failures.length >= MIN_SHARE_FAILING * (failures.length + unmoved);
  };
  const kept: Declaration[] = [];
  for (const candidate of candidatesFor(typical, measured, truncates).slice(0, MAX_TRIED)) {
    if (!coversAll(candidate.declaration)) continue;
    if (!isCredible(candidate) || kept.push(candidate.declaration) === MAX_KEPT) break;
  }
  return kept;
}
