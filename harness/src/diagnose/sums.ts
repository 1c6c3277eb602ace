/** The sums of a formula, seen from its outputs: what their terms are, and how far off each sum must have been. */
import { elementCount } from '../dtype.ts';
import type { ExpectedOutputs, Tensors } from '../fault.ts';
import { Evaluation, type FormulaCall } from '../formula/evaluate.ts';
import { rolesOf } from '../formula/roles.ts';
import { concatenated, type Rows } from '../formula/rows.ts';
import { isSoftmaxProduct } from '../formula/softmax-product.ts';
import { type Formula, lastOf, layoutOf, rewritten, type Step, sourceOf, stepsOf } from '../formula/step.ts';
import { tabulate } from '../formula/tensor.ts';
import { type Arithmetic, VALUES_ONLY } from '../precision.ts';
import { valuesOf } from '../tensor.ts';
import { changedOutputs, type KeySums, signaturesOf, withTermCounts } from './formula-changes.ts';

const MAX_TERMS = 2 ** 22;
const NEGLIGIBLE = 2 ** -100;
/** Small enough to be linear, and large enough that float64 resolves a millionth of it. */
const NUDGE = 1e-8;
const MAX_NEWTON_STEPS = 12;
const SETTLED = 1e-3;
const KEY_SUMS: readonly KeySums[] = ['both', 'values', 'total'];

/** Names a sum in one case. */
export interface SumId {
  readonly signature: number;
  /** Set for attention's sums over its keys. */
  readonly keySums?: KeySums;
  /** A later sum mixes its elements, as a softmax does those of q·k. So no output says how far off one of them was. */
  readonly isInner: boolean;
}

/** For one place along the sum: which of its elements have a term there, and those terms. */
export interface Terms {
  readonly elements: number[];
  readonly values: number[];
  /** In a weighted mean, what each adds to the total weight. */
  readonly shares: number[];
  /** What counting each a second time adds, where that is not its value. */
  readonly repeats?: number[];
}

const isSum = ({ kind }: Step): boolean => ['sum', 'mean', 'matmul', 'softmax', 'logsumexp'].includes(kind);

/** The last first. */
export function sumsOf(formula: Formula): SumId[] {
  const [signatures, roles] = [signaturesOf(formula), rolesOf(formula)];
  const feedsSum = new Set<Step>();
  const sums = new Map<number, SumId[]>();
  for (const step of stepsOf(formula).toReversed()) {
    if (isSum(step) || feedsSum.has(step)) for (const arg of step.args) feedsSum.add(arg);
    const isInAttention = roles.get(step)?.isInAttention === true;
    // Attention's softmax counts with the product that follows it.
    if (!isSum(step) || (isInAttention && step.kind === 'softmax')) continue;
    const isInner = isInAttention || (step.kind === 'matmul' && feedsSum.has(step));
    const id = { signature: signatures.get(step) as number, isInner };
    sums.set(id.signature, isSoftmaxProduct(step) ? KEY_SUMS.map((keySums) => ({ ...id, keySums })) : [id]);
  }
  return [...sums.values()].flat();
}

/** A tile of queries under a window starts at a later key. */
function firstPlaceOf(step: Step): number {
  const values = step.args[1];
  if (!isSoftmaxProduct(step) || sourceOf(values).shape.includes(lastOf(values))) return 0;
  const { offset, strides } = layoutOf(values);
  const stride = strides[strides.length - 1];
  const outer = Math.min(...strides.filter((each, axis) => each > stride && values.shape[axis] > 1));
  return stride === 0 ? 0 : Math.floor((offset % outer) / stride);
}

/** A softmax has one total for each row. */
const elementsOf = ({ kind, shape }: Step): number => elementCount(kind === 'softmax' ? shape.slice(0, -1) : shape);

const at = ({ value, starts, stride }: Rows, row: number, k: number): number => value[starts[row] + k * stride];

class StepValues extends Evaluation {
  valuesOf = (step: Step): Float64Array => this.result(step).value;
  rowsOf = (step: Step): Rows => this.stored(step);
}

/** One sum in one case. The tiles of a formula count as one sum, with their elements side by side. */
export class Sum {
  /** The places along it. */
  readonly length: number;
  readonly elements: number;
  readonly step: Step;
  readonly id: SumId;
  /** It is q·k. */
  readonly isScore: boolean;
  /** The index of each tile's first element. */
  private readonly tiles = new Map<Step, number>();
  private readonly call: FormulaCall;
  private readonly values: StepValues;
  /** Its terms count in a weighted mean's total. */
  private readonly isInTotal: boolean;

  /** The formula must have the sum. */
  constructor(call: FormulaCall, id: SumId) {
    const steps = [...signaturesOf(call.formula)].flatMap(([step, own]) =>
      own === id.signature && step.kind !== 'view' ? [step] : [],
    );
    this.call = call;
    this.id = id;
    this.values = new StepValues(call, VALUES_ONLY);
    [this.step] = steps;
    this.isScore = rolesOf(call.formula).get(this.step)?.isInAttention === true;
    this.isInTotal = id.keySums === 'both' || id.keySums === 'total';
    this.length = Math.max(...steps.map((step) => firstPlaceOf(step) + lastOf(step.args[0])));
    this.elements = 0;
    for (const step of steps) {
      this.tiles.set(step, this.elements);
      this.elements += elementsOf(step);
    }
  }

  /**
   * What to add to each element of the sum so that the formula gives `got`, by Newton's method; NaN where no output says.
   * It holds where each output depends on one element, which is found by nudging each element by a share of its own.
   */
  shiftsTo(got: Tensors): Float64Array {
    const names = Object.keys(got);
    const wanted = joined(names.map((name) => valuesOf(got[name])));
    const sizes = joined([...this.tiles.keys()].map((step) => this.nudgesOf(step)));
    const outputsAt = (shifts: Float64Array): Float64Array => {
      const outputs = this.shifted(shifts);
      return joined(names.map((name) => outputs[name].value));
    };
    let shifts = new Float64Array(this.elements);
    let last = shifts;
    let owners: Float64Array | undefined;
    for (let round = 0; round < MAX_NEWTON_STEPS; round++) {
      const [here, nudged] = [outputsAt(shifts), outputsAt(shifts.map((shift, j) => shift + sizes[j]))];
      owners ??= outputsAt(sizes.map((size, j) => size * (1 + j / this.elements))).map((marked, i) =>
        Math.round(((marked - here[i]) / (nudged[i] - here[i]) - 1) * this.elements),
      );
      const [along, squares] = [new Float64Array(this.elements), new Float64Array(this.elements)];
      for (let i = 0; i < wanted.length; i++) {
        const [j, slope, miss] = [owners[i], nudged[i] - here[i], wanted[i] - here[i]];
        if (!(j >= 0 && j < this.elements && Number.isFinite(slope * miss))) continue;
        along[j] += slope * miss;
        squares[j] += slope * slope;
      }
      // A step may overshoot, as to the root of a negative number. Then half of it is taken.
      const next = shifts.map((shift, j) =>
        squares[j] === 0 && round > 0 ? (shift + last[j]) / 2 : shift + (sizes[j] * along[j]) / squares[j],
      );
      const isMoving = next.some((shift, j) => Math.abs(shift - shifts[j]) > SETTLED * Math.abs(shift) + sizes[j]);
      [last, shifts] = [last.map((old, j) => (squares[j] === 0 ? old : shifts[j])), next];
      if (!isMoving) break;
    }
    return shifts;
  }

  /** The terms at each place, in the elements that have a shift. Undefined if there are too many. */
  terms(shifts: Float64Array): Terms[] | undefined {
    const byPlace = Array.from({ length: this.length }, (): Terms => ({ elements: [], values: [], shares: [] }));
    let count = 0;
    for (const [step, start] of this.tiles) {
      const [first, length, termAt] = [firstPlaceOf(step), lastOf(step.args[0]), this.termReader(step)];
      const weights = this.isInTotal ? this.values.rowsOf(step.args[0]) : undefined;
      for (let j = 0; j < elementsOf(step); j++) {
        if (Number.isNaN(shifts[start + j])) continue;
        const term = termAt(j);
        for (let k = 0; k < length; k++) {
          const share = weights && at(weights, Math.floor(j / lastOf(step)), k);
          if (!(Math.abs(share ?? term(k)) > NEGLIGIBLE)) continue;
          if (count++ > MAX_TERMS) return undefined;
          const { elements, values, shares } = byPlace[first + k];
          elements.push(start + j);
          values.push(term(k));
          if (share !== undefined) shares.push(share);
        }
      }
    }
    return byPlace;
  }

  /** The outputs if the kernel counts the terms at these places `times` times. */
  outputsWith(places: ReadonlySet<number>, times: number, arithmetic: Arithmetic): ExpectedOutputs {
    return changedOutputs(this.call, arithmetic, (step, original) => {
      if (!this.tiles.has(original)) return undefined;
      const first = firstPlaceOf(original);
      return withTermCounts(step, (k) => (places.has(first + k) ? times : 1), this.id.keySums) ?? step;
    }) as ExpectedOutputs;
  }

  /** The terms of a softmax's total are its shares, which add up to 1. */
  private termReader(step: Step): (element: number) => (place: number) => number {
    const result = this.values.valuesOf(step);
    const [a, b] = step.args.map(this.values.rowsOf);
    if (step.kind === 'softmax') return (j) => (k) => result[j * a.length + k];
    if (step.kind === 'logsumexp') return (j) => (k) => Math.exp(at(a, j, k) - result[j]);
    if (step.kind !== 'matmul') return (j) => (k) => at(a, j, k) / (step.kind === 'mean' ? a.length : 1);
    const [height, width] = step.shape.slice(-2);
    return (j) => {
      const row = Math.floor(j / width);
      const column = Math.floor(row / height) * width + (j % width);
      // A key that counts in the total too draws a weighted mean toward its own value.
      const mean = this.isInTotal ? result[j] : 0;
      return (k) => at(a, row, k) * ((this.id.keySums === 'total' ? 0 : at(b, column, k)) - mean);
    };
  }

  private nudgesOf(step: Step): Float64Array {
    const nudges = new Float64Array(elementsOf(step));
    if (step.kind === 'softmax' || step.kind === 'logsumexp') return nudges.fill(NUDGE);
    return this.values.valuesOf(step).map((value) => NUDGE * (Math.abs(value) || 1));
  }

  private shifted(shifts: Float64Array): ExpectedOutputs {
    const formula = rewritten(this.call.formula, (step, original) => {
      const start = this.tiles.get(original);
      if (start === undefined) return undefined;
      const [values, length] = [this.values.valuesOf(original), lastOf(step)];
      const valueAt = (i: number): number => {
        if (step.kind === 'softmax') return values[i] / (1 + shifts[start + Math.floor(i / length)]);
        return values[i] + (step.kind === 'logsumexp' ? Math.log1p(shifts[start + i]) : shifts[start + i]);
      };
      return tabulate(step.shape, valueAt).step;
    });
    return new Evaluation({ ...this.call, formula }, VALUES_ONLY).outputs();
  }
}

export function joined(parts: readonly Float64Array[]): Float64Array {
  return concatenated(parts, [parts.reduce((total, { length }) => total + length, 0)], 0);
}
