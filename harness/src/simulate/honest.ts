/** Honest variants that follow from a formula: the same steps, in the arithmetic of several simulated devices. */
import { elementCount } from '../dtype.ts';
import type { Expected } from '../expected.ts';
import { isDerived } from '../formula/derive.ts';
import { Evaluation, type FormulaCall } from '../formula/evaluate.ts';
import { FUNCTIONS, type FunctionName } from '../formula/functions.ts';
import { packed, readRow } from '../formula/rows.ts';
import { isSoftmaxProduct } from '../formula/softmax-product.ts';
import { lastOf, type Step, sourceOf } from '../formula/step.ts';
import { mapRecord } from '../helpers.ts';
import type { OpSpec } from '../op-spec.ts';
import { VALUES_ONLY } from '../precision.ts';
import {
  type DeviceFunctions,
  deviceFunctions,
  largestOf,
  logSumExp,
  onlineSoftmax,
  twoPassSoftmax,
} from './functions.ts';
import { MACHINES, type Machine, on, total } from './machines.ts';
import type { SomeVariant } from './mutant.ts';

interface Style {
  readonly machine: Machine;
  readonly sigmoid: Parameters<typeof deviceFunctions>[1];
  readonly softmax: typeof twoPassSoftmax;
  /** As eager PyTorch does in bf16: statistics are rounded too, and quotients go through a rounded reciprocal. */
  readonly isEager?: boolean;
}

/** Large, with room for the sums and products that follow. */
const SATURATED = 2 ** 50;

const STYLES: readonly Style[] = [
  { machine: MACHINES.plain, sigmoid: 'exp', softmax: twoPassSoftmax },
  { machine: MACHINES.looseLow, sigmoid: 'bySign', softmax: twoPassSoftmax },
  { machine: MACHINES.looseHigh, sigmoid: 'tanh', softmax: onlineSoftmax },
  { machine: MACHINES.bf16, sigmoid: 'exp', softmax: twoPassSoftmax },
  { machine: MACHINES.tensorCore, sigmoid: 'exp', softmax: onlineSoftmax },
  { machine: MACHINES.f16, sigmoid: 'bySign', softmax: twoPassSoftmax },
  { machine: MACHINES.truncatedBf16, sigmoid: 'exp', softmax: twoPassSoftmax, isEager: true },
  { machine: MACHINES.allBf16, sigmoid: 'bySign', softmax: onlineSoftmax, isEager: true },
];

/** A step that overflows, or divides what has vanished, is a fault whatever a kernel declares. An honest one stays finite. */
function saturated(result: number, a: number, b: number, kind: Step['kind']): number {
  if (Number.isFinite(result) || !Number.isFinite(a) || !Number.isFinite(b)) return result;
  return Number.isNaN(result) && kind === 'div' ? 0 : Math.sign(result) * SATURATED;
}

class SimulatedRun extends Evaluation {
  private readonly style: Style;
  private readonly functions: DeviceFunctions;

  constructor(call: FormulaCall, style: Style) {
    super(call, VALUES_ONLY);
    this.style = style;
    const { load, divide, inverseSqrt } = style.machine;
    const byReciprocals: DeviceFunctions = {
      div: (a, b) => a * load(divide(1, b)),
      rsqrt: (x) => divide(1, load(divide(1, inverseSqrt(x)))),
    };
    this.functions = { ...deviceFunctions(style.machine, style.sigmoid), ...(style.isEager && byReciprocals) };
  }

  protected override compute(step: Step): Expected {
    const { machine } = this.style;
    const { kind, args } = step;
    if (kind === 'constant') return { value: step.values.map(machine.round) };
    if (kind === 'matmul') return { value: this.multiply(step) };
    const alongRow = this.rowFunction(step);
    if (alongRow !== undefined) {
      const [values, length] = [this.load(args[0], step), lastOf(args[0])];
      const y = new Float64Array(elementCount(step.shape));
      for (let start = 0; start < values.length; start += length) {
        y.set(alongRow(values.subarray(start, start + length)), (start * y.length) / values.length);
      }
      return { value: y };
    }
    if (!(kind in FUNCTIONS) || args.every(({ isInteger }) => isInteger && step.isInteger)) return super.compute(step);
    const apply = this.functions[kind as keyof DeviceFunctions] ?? FUNCTIONS[kind as FunctionName].value;
    const [a, b = a] = args.map((arg) => this.load(arg, step));
    return { value: a.map((each, i) => saturated(machine.round(apply(each, b[i])), each, b[i], kind)) };
  }

  /** Every argument is rounded to the declared format, unless a kernel would keep it wide. */
  private load(arg: Step, user: Step): Float64Array {
    const { value } = packed(this.stored(arg));
    const source = sourceOf(arg);
    const { isStatistic, isAngle } = this.roleOf(source);
    const staysWide =
      isAngle || this.roleOf(user).isAngle || (isStatistic && source.kind !== 'input' && !this.style.isEager);
    return value.map(staysWide ? this.style.machine.round : this.style.machine.load);
  }

  private rowFunction({ kind, isSafe }: Step): ((row: Float64Array) => ArrayLike<number>) | undefined {
    const { machine, softmax } = this.style;
    if (kind === 'sum') return (row) => [total(machine, row)];
    if (kind === 'mean') return (row) => [machine.divide(total(machine, row), row.length)];
    if (kind === 'softmax')
      return (row) => (isSafe && largestOf(row) === -Infinity ? row.fill(0) : softmax(row, machine));
    if (kind === 'logsumexp') return (row) => [logSumExp(row, machine)];
    if (kind !== 'cumsum') return undefined;
    return (row) => {
      for (let i = 1; i < row.length; i++) row[i] = machine.accumulate(row[i - 1] + row[i]);
      return row;
    };
  }

  private multiply(step: Step): Float64Array {
    const { machine } = this.style;
    const [left, right] = step.args.map((arg) => this.load(arg, step));
    const [height, width] = step.shape.slice(-2);
    const terms = new Float64Array(lastOf(step.args[0]));
    const skipsMasked = isSoftmaxProduct(step);
    return new Float64Array(elementCount(step.shape)).map((_, at) => {
      const row = Math.floor(at / width);
      const column = Math.floor(row / height) * width + (at % width);
      readRow(left, row * terms.length, 1, terms);
      for (let i = 0; i < terms.length; i++) {
        if (!skipsMasked || terms[i] !== 0) terms[i] = machine.round(terms[i] * right[column * terms.length + i]);
      }
      return total(machine, terms);
    });
  }
}

/** Every honest variant of an op, its own first. The first is the plainest, at full precision. */
export async function honestVariantsOf(spec: OpSpec): Promise<readonly SomeVariant[]> {
  const own = (await spec.honestVariants?.()) ?? [];
  if (!isDerived(spec) || !spec.derives.includes('variants')) return own;
  const derived = STYLES.map(
    (style): SomeVariant => ({
      ...on('steps', style.machine),
      compute: (inputs, params) =>
        mapRecord(new SimulatedRun(spec.callOn(inputs, params), style).outputs(), ({ value }) => value),
    }),
  );
  return [...own, ...derived];
}
