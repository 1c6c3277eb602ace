/** A verdict for each observed stage of a graph. */
import { rejectsZeros } from '../compare.ts';
import { type Tensor, valuesOf } from '../tensor.ts';
import { describeJudgement, judge } from '../trial/judge.ts';
import type { Estimate } from './estimate.ts';
import { checkStages, type StageCheck } from './expect.ts';
import type { Graph, Observed } from './graph.ts';
import type { Setting } from './setting.ts';
import { expectedOfSpan, relativeError, type SpanExpected } from './span.ts';

export interface TensorVerdict {
  /** `skip`: nothing can be said, because zeros would pass or the inputs are not finite. */
  readonly status: 'pass' | 'fail' | 'skip';
  readonly reason?: string;
  /** Error / radius. */
  readonly ratio?: number;
  /** The relative L2 error. */
  readonly error?: number;
  /** The radius relative to the values, where it comes from perturbed runs below f32. */
  readonly width?: number;
}

export interface StageVerdict extends StageCheck {
  readonly got: Tensor;
  readonly verdict: TensorVerdict;
}

export const TOO_WIDE = 'at this precision the radius is so wide that zeros would pass';
const BAD_INDICES: TensorVerdict = { status: 'skip', reason: 'not judged: an earlier stage gave it wrong indices' };
const NOT_FINITE: TensorVerdict = { status: 'skip', reason: 'not judged: an earlier stage gave it NaN or infinity' };

export function judgeTensor(name: string, got: Tensor, expected: SpanExpected): TensorVerdict {
  const judgement = judge({ [name]: got }, { [name]: expected });
  const error = got.dtype === 'i32' ? undefined : relativeError(valuesOf(got), expected.value);
  const figures = { ratio: judgement.ratio, error, width: expected.width };
  if (judgement.wrong > 0) return { status: 'fail', ...figures, reason: describeJudgement(judgement) };
  if (rejectsZeros(got.dtype, expected) === false) return { status: 'skip', ...figures, reason: TOO_WIDE };
  return { status: 'pass', ...figures };
}

/** Judges floats that come from several ops. */
export function judgeSpan(name: string, got: Tensor, estimate: Estimate): TensorVerdict {
  return judgeTensor(name, got, expectedOfSpan(estimate, got));
}

/** Minus infinity is also how right code masks a score, so it counts only where something is known to be wrong. */
function hasNonFiniteInput({ node, inputs }: StageCheck, isWrong: (input: string) => boolean): boolean {
  return Object.entries(inputs).some(([operand, { trust, center }]) => {
    const mask = isWrong(node.inputs[operand].name) ? undefined : Number.NEGATIVE_INFINITY;
    return trust !== 'weight' && valuesOf(center).some((value) => !Number.isFinite(value) && value !== mask);
  });
}

/**
 * Only a stage that diverges by itself fails. `estimates` is filled in, as by `checkStages`. A graph that is
 * judged in stretches passes the same `spoilt` for each.
 */
export function* judgeStages(
  graph: Graph,
  estimates: Map<string, Estimate>,
  observed: Observed,
  setting: Setting,
  spoilt = { fromBadIndices: new Set<string>(), wrong: new Set<string>() },
): Generator<StageVerdict> {
  const { fromBadIndices, wrong } = spoilt;
  for (const check of checkStages(graph, estimates, observed, setting)) {
    const { node, stage, got, isUnusable } = check;
    const own = got && judgeTensor(stage.name, got, check.expected());
    const failed = own?.status === 'fail';
    const hasBadIndices = Object.values(node.inputs).some(({ name }) => fromBadIndices.has(name));
    const notFinite = hasNonFiniteInput(check, (input) => failed || wrong.has(input));
    if (isUnusable || (hasBadIndices && !got)) fromBadIndices.add(stage.name);
    if (failed || notFinite) wrong.add(stage.name);
    if (got === undefined || own === undefined) continue;
    yield { ...check, got, verdict: failed && hasBadIndices ? BAD_INDICES : notFinite ? NOT_FINITE : own };
  }
}
