import type { Variables } from '../device.ts';
import type { FloatType } from '../dtype.ts';
import type { Expected } from '../expected.ts';
import { roundTo } from '../float.ts';
import { type Arithmetic, FULL_PRECISION, type Precision } from '../precision.ts';
import { Stream } from '../random.ts';
import { type Tensor, valuesOf } from '../tensor.ts';
import {
  type Estimate,
  eachVariant,
  forkSigns,
  isNarrow,
  MARGIN,
  operandSteps,
  perturbed,
  roundingSteps,
  type Signs,
  type Steps,
  storedRounding,
  variantOf,
} from './estimate.ts';
import { type Graph, mapRecord, type Node, named, possibleChoice, type Stage, type Tensors } from './graph.ts';
import { evaluate, expectedOf, followChoice, outputsOf, startingValues, VALUES_ONLY } from './interpret.ts';
import { differingRows, NearTies } from './near-ties.ts';

export type Estimates = Readonly<Record<string, Estimate>>;

/** What a backend or another engine gave for a stage, if it gave anything. */
export type Observed = (stage: Stage) => Tensor | undefined;

/** Float64 results by call, for backends that are checked side by side. It holds them until it is dropped. */
export type Memo = Map<string, { readonly inputs: Tensors; readonly result: Evaluated }>;

/** How one run of a graph is computed by whoever is being judged. */
export interface Setting {
  readonly variables: Variables;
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
  readonly expected: Readonly<Record<string, Expected>>;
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

export function signsOf(name: string, { variables }: Setting): Signs {
  return { fresh: new Stream(`${name}/${JSON.stringify(variables)}`), lasting: new Stream(name) };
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
  const key = JSON.stringify([Object.values(node.outputs)[0].name, node.spec.name, node.params, variables]);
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
 * Perturbing a call's operands stands for rounding them. It does not stand for a narrow accumulator, nor for a
 * recurrence that rounds its state after every token: there the op's own bound, less its margin, is the step.
 */
function innerSteps(node: Node, inputs: Tensors, setting: Setting): Readonly<Record<string, Expected>> | undefined {
  const arithmetic = arithmeticOf(node, setting);
  const rounds = arithmetic.operands !== 'f32' && setting.ownBounds === true;
  const recurs = arithmetic.operands !== 'f32' && Object.keys(node.outputs).some((name) => name in node.inputs);
  if (arithmetic.accumulate === 'f32' && !recurs && !rounds) return undefined;
  return expectedOf(node, inputs, setting.variables, arithmetic);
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
    const radius = inner?.[operand].radius;
    const rounding = isNarrow(stored)
      ? [roundingSteps(storedRounding(stored, setting.gpu, arithmeticOf(node, setting).rounding))]
      : [];
    return radius ? [...rounding, () => radius.map((bound) => bound / MARGIN)] : rounding;
  });
}

/** The choice to follow, and one for each perturbed run where a near-tie is left open. */
function settleChoice(
  node: Node,
  inputs: Estimates,
  own: Tensor,
  observed: Tensor | undefined,
  setting: Setting,
): { chosen: Tensor; alternatives?: Tensor[] } {
  if (observed !== undefined) return { chosen: observed };
  const stream = signsOf(Object.values(node.outputs)[0].name, setting).fresh;
  return { chosen: own, alternatives: new NearTies(node, inputs, own, { ...setting, stream }).alternatives() };
}

function isRepresentable({ dtype }: Stage, tensor: Tensor): boolean {
  return dtype === 'i32' || valuesOf(tensor).every((value) => roundTo(dtype as FloatType, value) === value);
}

/** Estimates one call's outputs from estimates of its inputs. A choosing call follows `observedChoice`. */
export function propagate(node: Node, inputs: Estimates, setting: Setting, observedChoice?: Tensor): Estimates {
  const centers = centersOf(inputs);
  const center = evaluateOnce(node, centers, setting);
  const own = node.choice && center.outputs[node.choice.output];
  const choice = own && settleChoice(node, inputs, own, observedChoice, setting);
  const unchanged = !choice || choice.chosen.data.every((index, slot) => index === own?.data[slot]);
  const outputs = unchanged ? center.outputs : followChoice(node, choice.chosen, centers);

  const rounding = onlyMoves(center) ? undefined : operandSteps(arithmeticOf(node, setting), 'w_type' in node.params);
  const steps = outputSteps(node, inputs, center, setting);
  const spreads = Object.values(inputs).some(({ variants }) => variants) || choice?.alternatives !== undefined;
  if (!spreads && !rounding && Object.values(steps).every(({ length }) => length === 0)) {
    const exact = onlyMoves(center) && Object.values(inputs).every(({ trust }) => trust !== 'near');
    return mapRecord(outputs, (tensor, operand) => ({
      center: tensor,
      trust: exact && isRepresentable(node.outputs[operand], tensor) ? 'exact' : 'near',
    }));
  }

  const signs = signsOf(Object.values(node.outputs)[0].name, setting);
  const runs = eachVariant((run) => {
    const moved = mapRecord(inputs, (input, name) =>
      rounding && input.trust !== 'weight'
        ? perturbed(variantOf(input, run), rounding, run, forkSigns(signs, name))
        : variantOf(input, run),
    );
    return choice
      ? followChoice(node, choice.alternatives?.[run] ?? choice.chosen, moved)
      : evaluate(node, moved, setting.variables);
  });
  return mapRecord(outputs, (tensor, operand) => ({
    center: tensor,
    trust: 'near',
    isRecurrent: operand in node.inputs && center.expected[operand].radius !== undefined,
    variants: runs.map((results, run) =>
      steps[operand].reduce(
        (result, step, index) => perturbed(result, step, run, forkSigns(signs, `${operand}/${index}`)),
        results[operand],
      ),
    ),
  }));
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
      if (differingRows(own, chosen).length === 0) chosen = own;
    }
    const outputs = propagate(node, inputs, setting, chosen);
    for (const [operand, { name }] of Object.entries(node.outputs)) estimates.set(name, outputs[operand]);
  }
  return estimates;
}
