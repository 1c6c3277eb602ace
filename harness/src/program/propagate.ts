import { eachRun, forkSigns, MARGIN, RUNS, roundingSteps, type Signs, type Steps, signsOf } from '../bounds/perturb.ts';
import { hasWeightMatrix } from '../conventions.ts';
import type { Variables } from '../device.ts';
import type { FloatType } from '../dtype.ts';
import type { Expectations, Tensors } from '../fault.ts';
import { roundTo } from '../float.ts';
import { type Arithmetic, FULL_PRECISION, type Precision } from '../precision.ts';
import { type Tensor, valuesOf } from '../tensor.ts';
import {
  type Estimate,
  f32Error,
  isNarrow,
  MAX_F32_ERROR,
  operandSteps,
  perturbed,
  storedRounding,
} from './estimate.ts';
import { firstStage, type Graph, mapRecord, type Node, named, possibleChoice, type Stage } from './graph.ts';
import { evaluate, expectedOf, followChoice, outputsOf, startingValues, VALUES_ONLY } from './interpret.ts';
import { NearTies, sameChoice } from './near-ties.ts';

/** One of each kind. An L2 error pools a whole tensor, so it needs fewer runs than an element's radius does. */
export const F32_RUNS = [0, RUNS - 1];

export type Estimates = Readonly<Record<string, Estimate>>;

/** What a backend or another engine gave for a stage, if it gave anything. */
export type Observed = (stage: Stage) => Tensor | undefined;

/** Float64 results by call, for backends that are checked side by side. It holds them until it is dropped. */
export type Memo = Map<string, { readonly inputs: Tensors; readonly result: Evaluated }>;

/** How one run of a graph is computed by whoever is being judged. */
export interface Setting {
  readonly variables: Variables;
  /**
   * What gave the observed stages. In a `program`, the default, they are the very numbers that later calls were given.
   * One fused `kernel` may go on with more digits than a 16-bit stage holds. Another `engine` wrote down copies.
   */
  readonly source?: 'program' | 'kernel' | 'engine';
  /** For calls that name no kernel. Default: f32 throughout. */
  readonly precision?: Precision;
  /** What every float stage is rounded to, whatever the graph says. */
  readonly activations?: FloatType;
  /** It gets WGSL's allowances for `sin`, `cos` and f16. */
  readonly gpu?: boolean;
  /**
   * A call that rounds its operands also moves by its op's own bound, which covers rounded weights and what it rounds
   * on the way. That suits a span of a few calls; over many it leaves no evidence.
   */
  readonly ownBounds?: boolean;
  readonly memo?: Memo;
}

interface Evaluated {
  readonly expected: Expectations;
  readonly outputs: Tensors;
}

export function arithmeticOf(node: Node, { precision = FULL_PRECISION, gpu = false }: Setting): Arithmetic {
  return {
    ...(node.kernel?.precision ?? precision),
    looseTrig: gpu,
    looseF16: gpu,
    independent: false,
    valuesOnly: false,
  };
}

export function signsIn(name: string, { variables }: Setting): Signs {
  return signsOf(name, JSON.stringify(variables));
}

export function centersOf(estimates: Estimates): Tensors {
  return mapRecord(estimates, ({ center }) => center);
}

/** Estimates of a graph's given values. State that `carried` lacks starts as zeros. */
export function startingEstimates(
  graph: Graph,
  feeds: ReadonlyMap<string, Tensor>,
  carried: ReadonlyMap<string, Estimate> = new Map(),
): Map<string, Estimate> {
  const tensors = new Map([...startingValues(graph), ...feeds]);
  const estimates = graph.given.map((value): [string, Estimate] => [
    value.name,
    carried.get(value.name) ?? { center: named(tensors, value), trust: value.role === 'weight' ? 'weight' : 'exact' },
  ]);
  return new Map(estimates);
}

function evaluateOnce(node: Node, inputs: Tensors, { variables, memo }: Setting): Evaluated {
  const key = JSON.stringify([firstStage(node), node.spec.name, node.params, variables]);
  const known = memo?.get(key);
  if (known && Object.keys(inputs).every((name) => known.inputs[name] === inputs[name])) return known.result;
  const expected = expectedOf(node, inputs, variables, VALUES_ONLY);
  const result = { expected, outputs: outputsOf(node, expected, inputs) };
  if (known === undefined) memo?.set(key, { inputs, result });
  return result;
}

/** Whether the op's reference only moves data or computes integers. */
function onlyMoves({ expected }: Evaluated): boolean {
  return Object.values(expected).every(({ radius }) => radius === undefined);
}

/** A move rounds what it brings into a narrower type, to either neighbour, and leaves the rest of a cache alone. */
function moveSteps(
  node: Node,
  operand: string,
  inputs: Estimates,
  { activations = 'f32', gpu }: Setting,
): Steps | undefined {
  const { dtype } = node.outputs[operand];
  const narrows = isNarrow(dtype) && Object.values(node.inputs).some((x) => x.dtype !== dtype && x.dtype !== 'i32');
  const loadsWeights = isNarrow(activations) && Object.values(inputs).some(({ trust }) => trust === 'weight');
  if (!narrows && !loadsWeights) return undefined;
  return roundingSteps(narrows ? storedRounding(dtype, gpu, 'any') : storedRounding(activations, gpu));
}

/**
 * Perturbing a call's operands stands for rounding them. It does not stand for a narrow accumulator, for a recurrence
 * that rounds its state after every token, or for the stages of a fused block: there the op's own bound is the step.
 */
function innerSteps(node: Node, inputs: Tensors, setting: Setting): Expectations | undefined {
  const arithmetic = arithmeticOf(node, setting);
  const rounds = arithmetic.operands !== 'f32';
  const recurs = Object.keys(node.outputs).some((name) => name in node.inputs);
  const hasNarrowStages = node.spec.finalOutput && (rounds || isNarrow(node.outputs[node.spec.finalOutput].dtype));
  const needed = arithmetic.accumulate !== 'f32' || (rounds && (recurs || setting.ownBounds)) || hasNarrowStages;
  return needed ? expectedOf(node, inputs, setting.variables, arithmetic) : undefined;
}

/** The runs' deviation is multiplied by MARGIN, so one call alone is allowed just its own bound. */
function stepsOfBound(radius: Float64Array | undefined): Steps[] {
  return radius ? [() => radius.map((bound) => bound / MARGIN)] : [];
}

function outputSteps(node: Node, inputs: Estimates, center: Evaluated, setting: Setting): Record<string, Steps[]> {
  const moves = onlyMoves(center);
  const inner = moves ? undefined : innerSteps(node, centersOf(inputs), setting);
  return mapRecord(node.outputs, ({ dtype }, operand) => {
    if (dtype === 'i32') return [];
    if (moves) {
      const steps = moveSteps(node, operand, inputs, setting);
      const before = operand in inputs ? valuesOf(inputs[operand].center) : undefined;
      const after = center.expected[operand].value;
      return steps ? [(values) => steps(values).map((step, i) => (before?.[i] === after[i] ? 0 : step))] : [];
    }
    const stored = isNarrow(dtype) ? dtype : (setting.activations ?? 'f32');
    const rounding = isNarrow(stored)
      ? [roundingSteps(storedRounding(stored, setting.gpu, arithmeticOf(node, setting).rounding))]
      : [];
    return [...rounding, ...stepsOfBound(inner?.[operand].radius)];
  });
}

/**
 * At f32 each call moves by its own bound. Sums take the √n rule: the cap is for one element's worst case, and the
 * terms of a whole tensor do not all round alike. Another engine may run on a GPU, so it gets a GPU's `sin` and `cos`.
 */
function f32Steps(node: Node, inputs: Tensors, center: Evaluated, setting: Setting): Record<string, Steps[]> {
  const own = arithmeticOf(node, setting);
  const arithmetic = { ...own, independent: true, looseTrig: own.looseTrig || setting.source === 'engine' };
  const expected = onlyMoves(center) ? center.expected : expectedOf(node, inputs, setting.variables, arithmetic);
  return mapRecord(expected, ({ radius }) => stepsOfBound(radius));
}

function isRepresentable({ dtype }: Stage, tensor: Tensor): boolean {
  return dtype === 'i32' || valuesOf(tensor).every((value) => roundTo(dtype as FloatType, value) === value);
}

/** Estimates one call's outputs from estimates of its inputs. A choosing call follows `observedChoice`. */
export function propagate(node: Node, inputs: Estimates, setting: Setting, observedChoice?: Tensor): Estimates {
  const centers = centersOf(inputs);
  const center = evaluateOnce(node, centers, setting);
  const signs = signsIn(firstStage(node), setting);
  const own = node.choice && center.outputs[node.choice.output];
  const isOwn =
    own === undefined ||
    observedChoice === undefined ||
    observedChoice.data.every((index, slot) => index === own.data[slot]);
  const outputs = isOwn ? center.outputs : followChoice(node, observedChoice, centers);
  const alternatives =
    own && !observedChoice ? new NearTies(node, inputs, own, setting.variables, signs.fresh).alternatives() : undefined;

  /** The call in one perturbed run: on these inputs, and with its outputs moved by these steps. */
  const rerun = (run: number, moved: Tensors, steps: Record<string, Steps[]>): Tensors => {
    const chosen = alternatives?.[run] ?? observedChoice ?? own;
    const isSame = !chosen && Object.keys(moved).every((name) => moved[name] === centers[name]);
    const results = isSame
      ? outputs
      : chosen
        ? followChoice(node, chosen, moved)
        : evaluate(node, moved, setting.variables);
    return mapRecord(results, (result, operand) =>
      steps[operand].reduce(
        (x, step, index) => perturbed(x, step, run, forkSigns(signs, `${operand}/${index}`)),
        result,
      ),
    );
  };

  const rounding = onlyMoves(center)
    ? undefined
    : operandSteps(arithmeticOf(node, setting), hasWeightMatrix(node.spec));
  const steps = outputSteps(node, inputs, center, setting);
  if (
    rounding ||
    alternatives ||
    Object.values(inputs).some(({ runs }) => runs) ||
    Object.values(steps).flat().length > 0
  ) {
    const runs = eachRun((run) => {
      const moved = mapRecord(inputs, (input, name) => {
        const tensor = input.runs?.[run] ?? input.center;
        return rounding && input.trust !== 'weight' ? perturbed(tensor, rounding, run, forkSigns(signs, name)) : tensor;
      });
      return rerun(run, moved, steps);
    });
    return mapRecord(outputs, (tensor, operand) => ({
      center: tensor,
      trust: 'near',
      isRecurrent: operand in node.inputs && center.expected[operand].radius !== undefined,
      runs: runs.map((results) => results[operand]),
    }));
  }

  const near = Object.values(inputs).filter(({ trust }) => trust === 'near');
  const hasRuns = near.every((input) => input.f32Runs || input.center.dtype === 'i32');
  const ownSteps = hasRuns ? f32Steps(node, centers, center, setting) : undefined;
  const inRun = (index: number): Tensors => mapRecord(inputs, (input) => input.f32Runs?.[index] ?? input.center);
  const runs = ownSteps && F32_RUNS.map((run, index) => rerun(run, inRun(index), ownSteps));
  return mapRecord(outputs, (tensor, operand): Estimate => {
    const isExact = onlyMoves(center) && near.length === 0 && isRepresentable(node.outputs[operand], tensor);
    if (isExact) return { center: tensor, trust: 'exact' };
    const estimate: Estimate = { center: tensor, trust: 'near', f32Runs: runs?.map((results) => results[operand]) };
    return f32Error(estimate) < MAX_F32_ERROR ? estimate : { center: tensor, trust: 'near' };
  });
}

/**
 * Estimates every stage from the graph's given values alone: the end-to-end reference. Of what was observed it takes
 * only the choices that differ from its own, so that a near-tie does not part the two runs.
 */
export function estimateStages(
  graph: Graph,
  start: ReadonlyMap<string, Estimate>,
  observed: Observed,
  setting: Setting,
): Map<string, Estimate> {
  const estimates = new Map(start);
  for (const node of graph.nodes) {
    const inputs = mapRecord(node.inputs, (value) => named(estimates, value));
    let chosen = possibleChoice(node, observed);
    if (node.choice && chosen) {
      const own = evaluateOnce(node, centersOf(inputs), setting).outputs[node.choice.output];
      if (sameChoice(own, chosen)) chosen = own;
    }
    const outputs = propagate(node, inputs, setting, chosen);
    for (const [operand, { name }] of Object.entries(node.outputs)) estimates.set(name, outputs[operand]);
  }
  return estimates;
}
