/** Carries estimates through a graph: the float64 values, and the same in the perturbed runs. */
import { eachRun, forkSigns, RUNS, type Signs, type Steps } from '../bounds/perturb.ts';
import type { FloatType } from '../dtype.ts';
import type { Tensors } from '../fault.ts';
import { roundTo } from '../float.ts';
import { mapRecord } from '../helpers.ts';
import { VALUES_ONLY } from '../precision.ts';
import { type Tensor, valuesOf } from '../tensor.ts';
import { centersOf, type Estimate, type Estimates, f32Error, MAX_F32_ERROR, perturbed } from './estimate.ts';
import { firstStage, type Graph, type Node, named, type Observed, possibleChoice, type Stage } from './graph.ts';
import { type Evaluated, evaluate, expectedOf, followChoice, outputsOf, startingValues } from './interpret.ts';
import { NearTies, sameChoice } from './near-ties.ts';
import { arithmeticOf, type Setting, signsIn } from './setting.ts';
import { f32Steps, onlyMoves, operandSteps, outputSteps, type StepsByOperand } from './steps.ts';

/** One of each kind. An L2 error pools a whole tensor, so it needs fewer runs than an element's radius does. */
export const F32_RUNS = [0, RUNS - 1];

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

function isRepresentable({ dtype }: Stage, tensor: Tensor): boolean {
  return dtype === 'i32' || valuesOf(tensor).every((value) => roundTo(dtype as FloatType, value) === value);
}

/** A call with its float64 result. */
interface CallState {
  readonly node: Node;
  readonly inputs: Estimates;
  readonly setting: Setting;
  readonly signs: Signs;
  readonly center: Evaluated;
  /** Of a choosing call: the choice to follow, and one for each run where a near-tie is left open. */
  readonly chosen?: Tensor;
  readonly alternatives?: readonly Tensor[];
}

/**
 * Takes an operand's steps in turn. Where there is no bias to allow for, the runs that stand for one draw their signs
 * too. That matters where one ill-conditioned number decides a whole row: four draws would often all miss it.
 */
function stepped(tensor: Tensor, steps: readonly Steps[], run: number, label: string, call: CallState): Tensor {
  const isRedrawn = call.setting.unbiased && run >= RUNS / 2;
  return steps.reduce((x, step, index) => {
    const signs = forkSigns(call.signs, `${label}/${index}`);
    return isRedrawn ? perturbed(x, step, run - RUNS / 2, forkSigns(signs, 'again')) : perturbed(x, step, run, signs);
  }, tensor);
}

/** The call in one perturbed run: on these inputs, and with its outputs moved by these steps. */
function rerun(call: CallState, run: number, inputs: Tensors, steps: StepsByOperand): Tensors {
  const { node, setting } = call;
  const chosen = call.alternatives?.[run] ?? call.chosen;
  let outputs = call.center.outputs;
  if (chosen) outputs = followChoice(node, chosen, inputs);
  else if (Object.keys(inputs).some((name) => inputs[name] !== call.inputs[name].center))
    outputs = evaluate(node, inputs, setting.variables);
  return mapRecord(outputs, (output, operand) => stepped(output, steps[operand], run, operand, call));
}

function estimateBelowF32(call: CallState, rounding: StepsByOperand, steps: StepsByOperand): Estimates {
  const { node, inputs, center } = call;
  const runs = eachRun((run) => {
    const moved = mapRecord(inputs, (input, name) =>
      stepped(input.runs?.[run] ?? input.center, rounding[name], run, `read ${name}`, call),
    );
    return rerun(call, run, moved, steps);
  });
  return mapRecord(center.outputs, (tensor, operand) => ({
    center: tensor,
    trust: 'near',
    isRecurrent: operand in node.inputs && center.expected[operand].radius !== undefined,
    runs: runs.map((outputs) => outputs[operand]),
  }));
}

function estimateAtF32(call: CallState): Estimates {
  const { node, inputs, setting, center } = call;
  const near = Object.values(inputs).filter(({ trust }) => trust === 'near');
  const hasRuns = near.every((input) => input.f32Runs || input.center.dtype === 'i32');
  const steps = hasRuns ? f32Steps(node, centersOf(inputs), center, setting) : undefined;
  const inRun = (index: number): Tensors => mapRecord(inputs, (input) => input.f32Runs?.[index] ?? input.center);
  const runs = steps && F32_RUNS.map((run, index) => rerun(call, run, inRun(index), steps));
  return mapRecord(center.outputs, (tensor, operand): Estimate => {
    const isExact = onlyMoves(center) && near.length === 0 && isRepresentable(node.outputs[operand], tensor);
    if (isExact) return { center: tensor, trust: 'exact' };
    const estimate: Estimate = { center: tensor, trust: 'near', f32Runs: runs?.map((outputs) => outputs[operand]) };
    return f32Error(estimate) < MAX_F32_ERROR ? estimate : { center: tensor, trust: 'near' };
  });
}

function withChoice(call: CallState, observed: Tensor | undefined): CallState {
  const { node, inputs, setting, signs, center } = call;
  if (node.choice === undefined) return call;
  const own = center.outputs[node.choice.output];
  if (observed === undefined) {
    const ties = new NearTies(node, inputs, own, setting.variables, signs.fresh);
    return { ...call, chosen: own, alternatives: ties.alternatives() };
  }
  // The same tensors let backends that are checked side by side share what follows from them.
  if (observed.data.every((index, slot) => index === own.data[slot])) return { ...call, chosen: own };
  return { ...call, chosen: observed, center: { ...center, outputs: followChoice(node, observed, centersOf(inputs)) } };
}

/** Estimates one call's outputs from estimates of its inputs. A choosing call follows `observedChoice`. */
export function propagate(node: Node, inputs: Estimates, setting: Setting, observedChoice?: Tensor): Estimates {
  const center = evaluateOnce(node, centersOf(inputs), setting);
  const call = withChoice({ node, inputs, setting, signs: signsIn(firstStage(node), setting), center }, observedChoice);
  const arithmetic = arithmeticOf(node, setting);
  const rounding = mapRecord(inputs, ({ trust }, name) => {
    if (onlyMoves(center) || trust === 'weight') return [];
    const quantized = setting.quantizes?.ofOperand(node, name);
    return [...operandSteps(node, name, arithmetic), ...(quantized ? [quantized] : [])];
  });
  const steps = outputSteps(node, inputs, center, setting);
  const spreads = call.alternatives !== undefined || Object.values(inputs).some(({ runs }) => runs);
  const rounds = [...Object.values(rounding), ...Object.values(steps)].flat().length > 0;
  return spreads || rounds ? estimateBelowF32(call, rounding, steps) : estimateAtF32(call);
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
