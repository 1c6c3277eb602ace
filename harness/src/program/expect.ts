/** The one judge of graphs, for fused blocks and model layers: what each stage should be, given the earlier ones. */
import { eachRun, roundingSteps } from '../bounds/perturb.ts';
import { U } from '../bounds/units.ts';
import { judgeOutput } from '../compare.ts';
import { isNarrow } from '../dtype.ts';
import type { ExpectedOutputs, Tensors } from '../fault.ts';
import { mapRecord, once } from '../helpers.ts';
import { hasOneAnswer } from '../op-spec.ts';
import type { Tensor } from '../tensor.ts';
import { centersOf, type Estimate, type Estimates, perturbed, storedRounding } from './estimate.ts';
import { type Graph, type Node, named, type Observed, paramsOfRun, possibleChoice, type Stage } from './graph.ts';
import { asOperands, evaluate, expectedOf } from './interpret.ts';
import { NearTies } from './near-ties.ts';
import { F32_RUNS, propagate } from './propagate.ts';
import { arithmeticOf, type Setting, signsIn } from './setting.ts';
import { expectedOfSpan, type SpanExpected, withGainRadius, withScaleJudged } from './span.ts';
import { estimateOfWays, expectedOfWays } from './ways.ts';

export interface StageCheck {
  readonly node: Node;
  readonly stage: Stage;
  readonly inputs: Estimates;
  readonly got: Tensor | undefined;
  /** Where the op's own bound applies: all that the call gave. */
  readonly outputs: Tensors | undefined;
  /** It holds indices that may point anywhere, so later stages are computed from the reference's own. */
  readonly isUnusable: boolean;
  expected(): SpanExpected;
  /** The stage as the reference has it from `inputs`, whatever was observed. */
  recomputed(): Estimate;
}

/** What later calls are taken to have been given. A copy may have lost digits that they had. */
export function adopted(stage: Pick<Stage, 'name'>, got: Tensor, setting: Setting): Estimate {
  const { source = 'program', gpu } = setting;
  const isExact = source === 'program' || got.dtype === 'i32' || (source === 'kernel' && !isNarrow(got.dtype));
  if (isExact) return { center: got, trust: 'exact' };
  const rounding = isNarrow(got.dtype) ? storedRounding(got.dtype, gpu) : { relative: U, floor: 0, flushBelow: 0 };
  const signs = signsIn(`${stage.name}/stored`, setting);
  const copy = (run: number): Tensor => perturbed(got, roundingSteps(rounding), run, signs);
  return {
    center: got,
    trust: 'near',
    ...(isNarrow(got.dtype) ? { runs: eachRun(copy) } : { f32Runs: F32_RUNS.map(copy) }),
  };
}

/** What a copy of the stage may hold. */
function asCopied(stage: Stage, estimate: Estimate, setting: Setting): Estimate {
  const steps = setting.quantizes?.ofStage(stage);
  if (steps === undefined) return estimate;
  // Such a quantizer has no bias, so every run draws its signs.
  const copy = (run: number): Tensor =>
    perturbed(estimate.runs?.[run] ?? estimate.center, steps, 0, signsIn(`${stage.name}/quantized ${run}`, setting));
  return { ...estimate, runs: eachRun(copy) };
}

/** An op with several right answers needs the outputs to say which is nearest. */
function hasOwnBound({ spec, params, outputs }: Node, inputs: Estimates, got: Tensors, { source }: Setting): boolean {
  const isWhole = Object.keys(outputs).every((name) => name in got || spec.operands[name].optional);
  const isExact = source !== 'engine' && Object.values(inputs).every(({ trust }) => trust !== 'near');
  return isExact && (isWhole || hasOneAnswer(spec, params));
}

function ownBound(node: Node, inputs: Tensors, got: Tensors, setting: Setting): ExpectedOutputs {
  const arithmetic = arithmeticOf(node, setting);
  const params = paramsOfRun(node, setting.variables);
  return (
    node.spec.nearestAnswer?.(asOperands(node, got), asOperands(node, inputs), params, arithmetic) ??
    expectedOf(node, inputs, setting.variables, arithmetic)
  );
}

function* checkCall(
  node: Node,
  estimates: Map<string, Estimate>,
  observed: Observed,
  setting: Setting,
): Generator<StageCheck> {
  const inputs = mapRecord(node.inputs, (value) => named(estimates, value));
  const seen = Object.entries(mapRecord(node.outputs, observed)).filter(([, tensor]) => tensor !== undefined);
  const supplied = Object.fromEntries(seen) as Tensors;
  const chosen = possibleChoice(node, observed);
  const isOneOp = hasOwnBound(node, inputs, supplied, setting);
  const bounds = once(() => ownBound(node, centersOf(inputs), supplied, setting));
  const recomputed = once(() => propagate(node, inputs, setting, chosen));
  const ways = seen.length > 0 ? setting.waysOf?.(node, inputs) : undefined;

  for (const [operand, stage] of Object.entries(node.outputs)) {
    const got: Tensor | undefined = supplied[operand];
    const expected = once((): SpanExpected => {
      if (isOneOp) return bounds()[operand];
      if (got && operand === node.choice?.output) {
        const own = evaluate(node, centersOf(inputs), setting.variables)[operand];
        return new NearTies(node, inputs, own, setting.variables, signsIn(stage.name, setting).fresh).nearestTo(got);
      }
      if (got && ways) return expectedOfWays(ways, operand, got, setting);
      const before = inputs[operand]?.trust === 'exact' ? inputs[operand].center : undefined;
      const copied = asCopied(stage, recomputed()[operand], setting);
      const span = expectedOfSpan(copied, got, before);
      if (got && setting.unbiased) return withScaleJudged(copied, got, span);
      return setting.judgesGain && !(operand in inputs) ? withGainRadius(copied, span) : span;
    });
    const isUnusable = got?.dtype === 'i32' && chosen === undefined && judgeOutput(got, expected()).wrong > 0;
    if (got && !isUnusable) estimates.set(stage.name, adopted(stage, got, setting));
    else if (!node.spec.operands[operand].optional) estimates.set(stage.name, recomputed()[operand]);
    const outputs = isOneOp ? supplied : undefined;
    const estimate = (): Estimate =>
      got && ways ? estimateOfWays(ways, operand, got, setting) : recomputed()[operand];
    yield { node, stage, inputs, got, outputs, isUnusable, expected, recomputed: estimate };
  }
}

/**
 * Goes through the stages in order, each from the nearest observed ones before it, and follows the observed choices.
 * `estimates` starts with the graph's given values, and ends with every value as the one judged has it.
 */
export function* checkStages(
  graph: Graph,
  estimates: Map<string, Estimate>,
  observed: Observed,
  setting: Setting,
): Generator<StageCheck> {
  for (const node of graph.nodes) yield* checkCall(node, estimates, observed, setting);
}
