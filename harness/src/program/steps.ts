/** How far a call's operands and outputs are moved in the perturbed runs. */
import { MARGIN, roundingSteps, type Steps } from '../bounds/perturb.ts';
import { q8Blocks, q8BlocksOf } from '../bounds/q8.ts';
import { operandRounding, type Rounder, roundingTo } from '../bounds/units.ts';
import { hasWeightMatrix } from '../conventions.ts';
import { isNarrow, rowLength } from '../dtype.ts';
import type { ExpectedOutputs, Tensors } from '../fault.ts';
import { mapRecord } from '../helpers.ts';
import { formatOf } from '../precision.ts';
import { valuesOf } from '../tensor.ts';
import { centersOf, type Estimates, storedRounding } from './estimate.ts';
import { type Node, operandsOfNode } from './graph.ts';
import { type Evaluated, expectedOf } from './interpret.ts';
import { arithmeticOf, type Setting } from './setting.ts';

/** For each operand, the steps that it takes in turn. */
export type StepsByOperand = Readonly<Record<string, readonly Steps[]>>;

/** Half of one of the 127 levels between zero and the block's largest value. A flushed step loses its whole block. */
function q8Steps(rounder: Rounder, cols: number): Steps {
  const { flushBelow } = roundingTo('f16', rounder);
  return (values) => {
    const steps = new Float64Array(values.length);
    for (const length of q8Blocks(rounder, cols)) {
      for (const [start, end, step] of q8BlocksOf(values, cols, length)) {
        for (let i = start; i < end; i++) {
          const moved = step < flushBelow ? Math.abs(values[i]) : step / 2;
          steps[i] = Math.max(steps[i], moved);
        }
      }
    }
    return steps;
  };
}

/** Each product w·x has two rounded factors. Weights are too many to perturb, so x moves for both. */
function factorSteps(node: Node, operand: string, rounder: Rounder): Steps[] {
  const [weights, activations] = [formatOf(rounder, 'weights'), formatOf(rounder, 'activations')];
  const [ofWeights, ofInputs] = [roundingTo(weights, rounder), roundingTo(activations, rounder)];
  const relative = ofWeights.relative + ofInputs.relative;
  const shape = operandsOfNode(node).find(({ name }) => name === operand)?.shape ?? [];
  return [
    ...(relative > 0 ? [roundingSteps({ ...ofInputs, relative })] : []),
    ...(activations === 'q8' ? [q8Steps(rounder, rowLength(shape))] : []),
  ];
}

/** What a kernel of this precision does to an operand before using it. Only matrix products take 8-bit ones. */
export function operandSteps(node: Node, operand: string, rounder: Rounder): Steps[] {
  if (hasWeightMatrix(node.spec)) return factorSteps(node, operand, rounder);
  const isCache = node.spec.operands[operand].type === 'cache_type';
  const rounding = isCache ? roundingTo(formatOf(rounder, 'cache'), rounder) : operandRounding(rounder);
  return rounding.relative > 0 ? [roundingSteps(rounding)] : [];
}

/** Whether the op's reference only moves data or computes integers. */
export function onlyMoves({ expected }: Evaluated): boolean {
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
 * Perturbing a call's operands stands for rounding them. It does not stand for a narrow accumulator, a stepped angle,
 * a recurrence that rounds its state after every token, or the stages of a fused block: there the op's own bound is
 * the step.
 */
function innerSteps(node: Node, inputs: Tensors, setting: Setting): ExpectedOutputs | undefined {
  const arithmetic = arithmeticOf(node, setting);
  const rounds = arithmetic.operands !== 'f32';
  const recurs = Object.keys(node.outputs).some((name) => name in node.inputs);
  const hasNarrowStages = node.spec.finalOutput && (rounds || isNarrow(node.outputs[node.spec.finalOutput].dtype));
  const drifts = arithmetic.accumulate !== 'f32' || (arithmetic.angle === 'stepped' && 'positions' in node.inputs);
  const needed = drifts || (rounds && (recurs || setting.ownBounds)) || hasNarrowStages;
  return needed ? expectedOf(node, inputs, setting.variables, arithmetic) : undefined;
}

/** The runs' deviation is multiplied by MARGIN, so one call alone is allowed just its own bound. */
function stepsOfBound(radius: Float64Array | undefined): Steps[] {
  return radius ? [() => radius.map((bound) => bound / MARGIN)] : [];
}

/** Below f32. There are none for a call that rounds nothing more coarsely. */
export function outputSteps(node: Node, inputs: Estimates, center: Evaluated, setting: Setting): StepsByOperand {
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
export function f32Steps(node: Node, inputs: Tensors, center: Evaluated, setting: Setting): StepsByOperand {
  const own = arithmeticOf(node, setting);
  const arithmetic = { ...own, independent: true, looseTrig: own.looseTrig || setting.source === 'engine' };
  const expected = onlyMoves(center) ? center.expected : expectedOf(node, inputs, setting.variables, arithmetic);
  return mapRecord(expected, ({ radius }) => stepsOfBound(radius));
}
