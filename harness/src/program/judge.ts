import { describeElement, judgeOutput, judgeValues, rejectsZeros } from '../compare.ts';
import type { Expected } from '../expected.ts';
import { type Tensor, valuesOf } from '../tensor.ts';
import { type Estimate, eachVariant, isNarrow, perturbed, roundingSteps, storedRounding } from './estimate.ts';
import {
  type Graph,
  mapRecord,
  type Node,
  named,
  paramsOfRun,
  possibleChoice,
  type Stage,
  type Tensors,
} from './graph.ts';
import { asOperands, evaluate, expectedOf, sortedRows } from './interpret.ts';
import { judgeSpan, relativeError, type TensorVerdict, TOO_WIDE } from './judge-span.ts';
import { differingRows, NearTies, rowsOf } from './near-ties.ts';
import {
  arithmeticOf,
  centersOf,
  type Estimates,
  type Observed,
  propagate,
  type Setting,
  signsOf,
} from './propagate.ts';

export interface JudgeSetting extends Setting {
  /**
   * The observed stages are the very numbers that later calls were given, as in a captured run, so that one op's own
   * bound applies between them. Copies that another engine wrote down are not: it may have kept more digits.
   */
  readonly captured: boolean;
}

export interface StageVerdict extends TensorVerdict {
  readonly stage: Stage;
  readonly node: Node;
  /** Where one op failed its own bound: all that it was given and gave. */
  readonly call?: { readonly inputs: Tensors; readonly outputs: Tensors };
}

export interface Judged {
  /** One for each observed stage, in order of execution. */
  readonly verdicts: StageVerdict[];
  /** Every value as the one judged has it: observed, or recomputed from what was. */
  readonly estimates: Map<string, Estimate>;
}

type Got = Readonly<Record<string, Tensor | undefined>>;
type TensorVerdicts = Readonly<Record<string, TensorVerdict | undefined>>;

const MISLED: TensorVerdict = { status: 'skip', reason: 'not judged: an earlier stage gave it wrong indices' };
const NOT_FINITE: TensorVerdict = { status: 'skip', reason: 'not judged: an earlier stage gave it NaN or infinity' };

function judgeExpected(name: string, got: Tensor, expected: Expected): TensorVerdict {
  const { ratio, worst, wrong } = judgeOutput(got, expected);
  const error = got.dtype === 'i32' ? undefined : relativeError(valuesOf(got), expected.value);
  if (ratio > 1) {
    const reason = `${describeElement(name, got, expected, worst)} (${wrong} of ${expected.value.length} are wrong)`;
    return { status: 'fail', ratio, error, reason };
  }
  if (rejectsZeros(got.dtype, expected) === false) return { status: 'skip', ratio, error, reason: TOO_WIDE };
  return { status: 'pass', ratio, error };
}

function judgeByOpBound(node: Node, inputs: Tensors, got: Tensors, setting: Setting): TensorVerdicts {
  const arithmetic = arithmeticOf(node, setting);
  const params = paramsOfRun(node, setting.variables);
  const expected =
    node.spec.nearestAnswer?.(asOperands(node, got), asOperands(node, inputs), params, arithmetic) ??
    expectedOf(node, inputs, setting.variables, arithmetic);
  return mapRecord(node.outputs, ({ name }, operand) => judgeExpected(name, got[operand], expected[operand]));
}

function judgeChoice(node: Node, operand: string, inputs: Estimates, got: Tensor, setting: Setting): TensorVerdict {
  const { name } = node.outputs[operand];
  const own = evaluate(node, centersOf(inputs), setting.variables)[operand];
  const differing = differingRows(own, got);
  if (differing.length === 0) return { status: 'pass', ratio: 0 };
  const ties = new NearTies(node, inputs, own, { ...setting, stream: signsOf(name, setting).fresh });
  const picks = rowsOf(sortedRows(got));
  const row = differing.find((candidate) => !ties.allows(candidate, picks[candidate]));
  if (row === undefined) return { status: 'pass' };
  const reason = `${name}[${row}]: chose ${picks[row].join(', ')}, expected ${rowsOf(own)[row].join(', ')}`;
  return { status: 'fail', reason: `${reason}, and it is no near-tie` };
}

function judgeRecomputed(
  node: Node,
  inputs: Estimates,
  outputs: Estimates,
  got: Got,
  setting: Setting,
): TensorVerdicts {
  return mapRecord(node.outputs, ({ name, dtype }, operand) => {
    const tensor = got[operand];
    if (tensor === undefined) return undefined;
    if (operand === node.choice?.output) return judgeChoice(node, operand, inputs, tensor, setting);
    if (dtype !== 'i32') return judgeSpan(name, tensor, outputs[operand]);
    const expected = { value: valuesOf(outputs[operand].center) };
    const { ratio, worst } = judgeValues(dtype, valuesOf(tensor), expected);
    return ratio > 1 ? { status: 'fail', reason: describeElement(name, tensor, expected, worst) } : { status: 'pass' };
  });
}

/** What later calls are taken to have been given. A copy in a narrow type may have lost digits that they had. */
export function adopted(stage: Stage, got: Tensor, setting: JudgeSetting): Estimate {
  if (setting.captured || got.dtype === 'i32') return { center: got, trust: 'exact' };
  if (!isNarrow(got.dtype)) return { center: got, trust: 'near' };
  const steps = roundingSteps(storedRounding(got.dtype, setting.gpu));
  const signs = signsOf(`${stage.name}/stored`, setting);
  return { center: got, trust: 'near', variants: eachVariant((run) => perturbed(got, steps, run, signs)) };
}

function hasFiniteActivations(inputs: Estimates): boolean {
  const activations = Object.values(inputs).filter(({ trust }) => trust !== 'weight');
  return activations.every(({ center }) => valuesOf(center).every(Number.isFinite));
}

/** Minus infinity is also how right code masks a score, so it counts only in a stage that is known to be wrong. */
function hasSpoiltInput(node: Node, inputs: Estimates, wrong: ReadonlySet<string>): boolean {
  return Object.entries(inputs).some(([operand, { trust, center }]) => {
    const mask = wrong.has(node.inputs[operand].name) ? undefined : Number.NEGATIVE_INFINITY;
    return trust !== 'weight' && valuesOf(center).some((value) => !Number.isFinite(value) && value !== mask);
  });
}

/** Judges one call's observed outputs. `recomputed` is absent where the op's own bound applied. */
function judgeCall(
  node: Node,
  inputs: Estimates,
  observed: Observed,
  setting: JudgeSetting,
): { judgements: TensorVerdicts; recomputed?: Estimates } {
  const got = mapRecord(node.outputs, observed);
  const isOneOp = Object.values(inputs).every(({ trust }) => trust !== 'near') && Object.values(got).every(Boolean);
  if (setting.captured && isOneOp)
    return { judgements: judgeByOpBound(node, centersOf(inputs), got as Tensors, setting) };
  const recomputed = propagate(node, inputs, setting, possibleChoice(node, observed));
  return { judgements: judgeRecomputed(node, inputs, recomputed, got, setting), recomputed };
}

/**
 * Judges each observed stage from the nearest earlier ones, so that only a stage that diverges by itself fails.
 * `start` has the graph's given values: see `startingEstimates`.
 */
export function judgeStages(
  graph: Graph,
  start: ReadonlyMap<string, Estimate>,
  observed: Observed,
  setting: JudgeSetting,
): Judged {
  const estimates = new Map(start);
  const verdicts: StageVerdict[] = [];
  // Wrong indices may point anywhere, so the reference goes on with its own, and cannot say what came of the others.
  const badIndices = new Set<string>();
  const wrong = new Set<string>();
  for (const node of graph.nodes) {
    const inputs = mapRecord(node.inputs, (value) => named(estimates, value));
    const misled = Object.values(node.inputs).some(({ name }) => badIndices.has(name));
    const spoilt = hasSpoiltInput(node, inputs, wrong);
    const { judgements, recomputed } = judgeCall(node, inputs, observed, setting);
    for (const [operand, stage] of Object.entries(node.outputs)) {
      const [got, judgement] = [observed(stage), judgements[operand]];
      const failed = judgement?.status === 'fail';
      const unusable = failed && stage.dtype === 'i32' && possibleChoice(node, observed) === undefined;
      if (unusable || (misled && !got)) badIndices.add(stage.name);
      if (failed || spoilt) wrong.add(stage.name);
      const own = (): Estimate => (recomputed ?? propagate(node, inputs, setting))[operand];
      estimates.set(stage.name, got && !unusable ? adopted(stage, got, setting) : own());
      if (judgement === undefined) continue;
      const excuse = failed && misled ? MISLED : (spoilt || (failed && !hasFiniteActivations(inputs))) && NOT_FINITE;
      const outputs = mapRecord(node.outputs, observed) as Tensors;
      const call = failed && !recomputed ? { inputs: centersOf(inputs), outputs } : undefined;
      verdicts.push({ stage, node, ...(excuse || { ...judgement, call }) });
    }
  }
  return { verdicts, estimates };
}
