/** A bias as one more term of a product's sums. Unlike an addition that follows, it leaves an exact sum exact. */
import type { RadiusRule } from '../bounds/dot-block.ts';
import { DotRule } from '../bounds/dot-radius.ts';
import { radiusIn } from '../compare.ts';
import { ulp } from '../float.ts';
import type { StepContext } from './context.ts';
import { expanded } from './shapes.ts';
import { inputsOf, type Step } from './step.ts';
import { FormulaTensor } from './tensor.ts';

/** `left.matmul(right)` of two axes or more each, plus a stored bias in the output's type, if there is one. */
export function addmm(bias: FormulaTensor | undefined, left: FormulaTensor, right: FormulaTensor): FormulaTensor {
  const { step } = left.matmul(right);
  return new FormulaTensor(bias ? { ...step, args: [...step.args, expanded(bias.step, step)] } : step);
}

/**
 * A kernel may start its accumulator at the bias, add it anywhere on the way, or add it to the finished product, which it
 * may first round to a declared format or to the output's type. `values` has the bias of each output.
 */
export function withBias(plain: RadiusRule, bias: Step, values: Float64Array, context: StepContext): RadiusRule {
  const { holding } = context;
  const rule = new DotRule(holding.arithmetic);
  const { dtype } = context.inputs[inputsOf(bias)[0].name];
  const loadRadii = holding.loadRadii(values);
  return (totals, block, row, vector, at) => {
    const { sum, size, squares } = totals;
    const value = values[at];
    const alone = plain(totals, block, row, vector, at);
    if (value === 0) return alone;

    const all = { sum: sum + value, size: size + Math.abs(value), squares: squares + value * value };
    const ifOnGrid = block.radius(all, row, vector, rule);
    const { reach } = block.terms;
    const isOnGrid = holding.holds(value) && Number.isInteger(value / ulp(rule.accumulate, reach));
    const inside = isOnGrid ? ifOnGrid : block.radius(all, row, vector, rule, 1);
    // The count of terms leaves out two roundings: of the bias to the accumulator's format, and of its addition.
    const added = inside + alone === 0 ? 0 : 2 * (rule.ofSums * reach + holding.sumFloor);

    const held = alone === 0 && holding.holds(sum) ? 0 : alone + holding.resultRadius(Math.abs(sum), alone);
    const last = Math.max(held, radiusIn(dtype, sum, alone));
    return Math.max(inside + block.carried(row, vector), last + loadRadii[at]) + added;
  };
}
