/** What `compute` works on. A tensor holds no numbers: each method adds a step to the formula. */
import { elementCount } from '../dtype.ts';
import { counted } from '../words.ts';
import { FUNCTIONS, type FunctionName } from './functions.ts';
import {
  axesOf,
  axisIn,
  commonShape,
  describeShape,
  expanded,
  joined,
  leading,
  narrowed,
  permuted,
  reshaped,
  trailing,
  UnevenSplit,
  unfolded,
} from './shapes.ts';
import { type AlongAxis, lastOf, type Step } from './step.ts';

export type Term = FormulaTensor | number;
/** Sizes, or sizes under the names of their axes. */
type Sizes = readonly number[] | [readonly number[]] | [Readonly<Record<string, number>>];
/** Default: all. */
type Axes = number | readonly number[] | undefined;

function constantStep(values: Float64Array, shape: readonly number[]): Step {
  const isInteger = values.every(Number.isInteger);
  return { kind: 'constant', values, args: [], shape, axes: shape.map(() => undefined), isInteger };
}

function stepOf(method: string, term: Term): Step {
  if (term instanceof FormulaTensor) return term.step;
  if (typeof term === 'number' && !Number.isNaN(term)) return constantStep(Float64Array.of(term), []);
  throw new Error(`${method} takes a tensor or a number, and got ${typeof term === 'string' ? `"${term}"` : term}`);
}

export function elementwise(kind: FunctionName | 'where', ...terms: Term[]): FormulaTensor {
  const given = terms.map((term) => stepOf(kind, term));
  const dimensions = commonShape(kind, given);
  const args = given.map((step) => expanded(step, dimensions));
  const onIntegers = args.slice(kind === 'where' ? 1 : 0).every(({ isInteger }) => isInteger);
  const gives = kind === 'where' ? 'like its arguments' : FUNCTIONS[kind].gives;
  const isInteger = gives === 'a condition' || (gives === 'like its arguments' && onIntegers);
  return new FormulaTensor({ kind, args, ...dimensions, isInteger });
}

/** Methods have PyTorch's names and meaning, and broadcast as there. */
export class FormulaTensor {
  readonly step: Step;

  constructor(step: Step) {
    this.step = step;
  }

  get shape(): readonly number[] {
    return this.step.shape;
  }

  /** JavaScript's operators would make NaN or a string of a tensor. */
  [Symbol.toPrimitive](): never {
    throw new Error('a tensor takes no operator such as + or *: write x.add(y) or x.mul(y)');
  }

  add(other: Term): FormulaTensor {
    return elementwise('add', this, other);
  }
  sub(other: Term): FormulaTensor {
    return elementwise('sub', this, other);
  }
  mul(other: Term): FormulaTensor {
    return elementwise('mul', this, other);
  }
  div(other: Term): FormulaTensor {
    return elementwise('div', this, other);
  }
  maximum(other: Term): FormulaTensor {
    return elementwise('maximum', this, other);
  }
  minimum(other: Term): FormulaTensor {
    return elementwise('minimum', this, other);
  }
  floorDivide(other: Term): FormulaTensor {
    return elementwise('floorDivide', this, other);
  }
  remainder(other: Term): FormulaTensor {
    return elementwise('remainder', this, other);
  }
  eq(other: Term): FormulaTensor {
    return elementwise('eq', this, other);
  }
  lt(other: Term): FormulaTensor {
    return elementwise('lt', this, other);
  }
  le(other: Term): FormulaTensor {
    return elementwise('le', this, other);
  }
  gt(other: Term): FormulaTensor {
    return elementwise('lt', other, this);
  }
  ge(other: Term): FormulaTensor {
    return elementwise('le', other, this);
  }

  neg(): FormulaTensor {
    return elementwise('neg', this);
  }
  abs(): FormulaTensor {
    return elementwise('abs', this);
  }
  square(): FormulaTensor {
    return elementwise('square', this);
  }
  sqrt(): FormulaTensor {
    return elementwise('sqrt', this);
  }
  rsqrt(): FormulaTensor {
    return elementwise('rsqrt', this);
  }
  exp(): FormulaTensor {
    return elementwise('exp', this);
  }
  log(): FormulaTensor {
    return elementwise('log', this);
  }
  sin(): FormulaTensor {
    return elementwise('sin', this);
  }
  cos(): FormulaTensor {
    return elementwise('cos', this);
  }
  tanh(): FormulaTensor {
    return elementwise('tanh', this);
  }
  erf(): FormulaTensor {
    return elementwise('erf', this);
  }
  sigmoid(): FormulaTensor {
    return elementwise('sigmoid', this);
  }
  softplus(): FormulaTensor {
    return elementwise('softplus', this);
  }
  silu(): FormulaTensor {
    return elementwise('silu', this);
  }
  reciprocal(): FormulaTensor {
    return elementwise('div', 1, this);
  }
  relu(): FormulaTensor {
    return this.maximum(0);
  }

  gelu(approximate: 'none' | 'tanh' = 'none'): FormulaTensor {
    if (approximate !== 'none' && approximate !== 'tanh') throw new Error("gelu takes 'none' or 'tanh'");
    return elementwise(approximate === 'tanh' ? 'geluTanh' : 'gelu', this);
  }

  clamp(min?: Term | null, max?: Term | null): FormulaTensor {
    const raised = min === undefined || min === null ? this : this.maximum(min);
    return max === undefined || max === null ? raised : raised.minimum(max);
  }

  /** This tensor where the condition is not zero, and `other` elsewhere. */
  where(condition: Term, other: Term): FormulaTensor {
    return elementwise('where', condition, this, other);
  }

  sum(axis?: Axes, keepdim = false): FormulaTensor {
    return this.reduce('sum', axis, keepdim);
  }
  mean(axis?: Axes, keepdim = false): FormulaTensor {
    return this.reduce('mean', axis, keepdim);
  }
  amax(axis?: Axes, keepdim = false): FormulaTensor {
    return this.reduce('amax', axis, keepdim);
  }
  logsumexp(axis?: Axes, keepdim = false): FormulaTensor {
    return this.reduce('logsumexp', axis, keepdim);
  }
  softmax(axis: number): FormulaTensor {
    return this.alongAxis('softmax', axis);
  }
  logSoftmax(axis: number): FormulaTensor {
    return this.sub(this.logsumexp(axis, true));
  }
  cumsum(axis: number): FormulaTensor {
    return this.alongAxis('cumsum', axis);
  }

  matmul(other: FormulaTensor): FormulaTensor {
    const given = [this.step, stepOf('matmul', other)];
    const [leftRank, rightRank] = given.map(({ shape }) => shape.length);
    if (leftRank === 0 || rightRank === 0 || lastOf(this.step) !== other.shape.at(rightRank === 1 ? 0 : -2)) {
      const shapes = given.map(describeShape).join(' by ');
      throw new Error(`matmul cannot multiply ${shapes}: the inner sizes differ. Is a transpose missing?`);
    }
    const left = leftRank === 1 ? this.unsqueeze(0) : this;
    const right = rightRank === 1 ? other.unsqueeze(0) : other.transpose(-2, -1);
    const sides = [left.step, right.step];
    const batches = sides.map((side) => leading(side, -2));
    const batch = commonShape('matmul', batches, given);
    const args = sides.map((side) => expanded(side, joined(batch, trailing(side, -2))));
    const dimensions = joined(batch, ...sides.map((side) => leading(trailing(side, -2), 1)));
    const product = new FormulaTensor({ kind: 'matmul', args, ...dimensions, isInteger: false });
    const rows = leftRank === 1 ? product.squeeze(-2) : product;
    return rightRank === 1 ? rows.squeeze(-1) : rows;
  }

  /** As in PyTorch, each product is a step of its own, which a narrow format may round. */
  vecdot(other: FormulaTensor): FormulaTensor {
    return this.mul(other).sum(-1);
  }

  /** One size may be −1. `reshape({ rows, cols })` also names the axes. */
  reshape(...sizes: Sizes): FormulaTensor {
    const given = typeof sizes[0] === 'object' ? sizes[0] : (sizes as readonly number[]);
    const names = Array.isArray(given) ? undefined : Object.keys(given);
    return new FormulaTensor(reshaped(this.step, Object.values(given), names));
  }

  /** A size of −1 stays as it is. */
  expand(...shape: number[]): FormulaTensor {
    const kept = (axis: number): number => this.shape.at(axis - shape.length) ?? -1;
    const wanted = { shape: shape.map((size, axis) => (size === -1 ? kept(axis) : size)), axes: [] };
    return new FormulaTensor(expanded(this.step, commonShape('expand', [this.step, wanted])));
  }

  transpose(first: number, second: number): FormulaTensor {
    const [a, b] = [axisIn(this.step, first), axisIn(this.step, second)];
    return this.inOrder(axesOf(this.step).with(a, b).with(b, a));
  }

  permute(...order: number[]): FormulaTensor {
    const axes = [...new Set(order.map((axis) => axisIn(this.step, axis)))];
    if (axes.length === this.shape.length) return this.inOrder(axes);
    throw new Error(`permute takes each axis of ${describeShape(this.step)} once`);
  }

  unsqueeze(axis: number): FormulaTensor {
    return this.inOrder(axesOf(this.step).toSpliced(axisIn(this.step, axis, this.shape.length + 1), 0, -1));
  }

  squeeze(axis: number): FormulaTensor {
    const at = axisIn(this.step, axis);
    return this.shape[at] === 1 ? this.inOrder(axesOf(this.step).toSpliced(at, 1)) : this;
  }

  narrow(axis: number, start: number, length: number): FormulaTensor {
    return new FormulaTensor(narrowed(this.step, axisIn(this.step, axis), start, length));
  }

  /** Equal pieces. Cases are only made of sizes that split so. */
  chunk(pieces: number, axis = 0): FormulaTensor[] {
    const length = this.shape[axisIn(this.step, axis)] / pieces;
    if (!Number.isInteger(length)) {
      throw new UnevenSplit(`chunk cannot split axis ${axis} of ${describeShape(this.step)} in ${pieces}`, pieces);
    }
    return Array.from({ length: pieces }, (_, piece) => this.narrow(axis, piece * length, length));
  }

  unfold(axis: number, size: number, stride: number): FormulaTensor {
    return new FormulaTensor(unfolded(this.step, axisIn(this.step, axis), size, stride));
  }

  /** The index may have any shape, which takes the place of the axis. An index outside it, such as −1, gives zeros. */
  indexSelect(axis: number, index: FormulaTensor): FormulaTensor {
    const [step, at, indices] = [this.step, axisIn(this.step, axis), stepOf('indexSelect', index)];
    if (!indices.isInteger) throw new Error("indexSelect takes integers: give that input type: 'i32'");
    const dimensions = joined(leading(step, at), indices, trailing(step, at + 1));
    const { isInteger } = step;
    return new FormulaTensor({ kind: 'indexSelect', axis: at, args: [step, indices], ...dimensions, isInteger });
  }

  private inOrder(order: readonly number[]): FormulaTensor {
    return new FormulaTensor(permuted(this.step, order));
  }

  private reduce(kind: AlongAxis, over: Axes, keepdim: boolean): FormulaTensor {
    if (typeof keepdim !== 'boolean') throw new Error(`${kind} takes true or false for keepdim: x.${kind}(-1, true)`);
    const all = axesOf(this.step);
    const reduced = over === undefined ? all : [...new Set([over].flat().map((axis) => axisIn(this.step, axis)))];
    const kept = all.filter((axis) => !reduced.includes(axis));
    const moved = permuted(this.step, [...kept, ...reduced]);
    const dimensions = leading(moved, kept.length);
    const rows = reduced.length === 1 ? moved : reshaped(moved, [...dimensions.shape, -1]);
    const result = new FormulaTensor({ kind, args: [rows], ...dimensions, isInteger: false });
    return keepdim ? result.inOrder(all.map((axis) => kept.indexOf(axis))) : result;
  }

  private alongAxis(kind: AlongAxis, axis: number): FormulaTensor {
    const rows = this.transpose(axis, -1).step;
    const { shape, axes } = rows;
    return new FormulaTensor({ kind, args: [rows], shape, axes, isInteger: false }).transpose(axis, -1);
  }
}

const NO_METHODS = ['constructor', 'shape', 'inOrder', 'reduce', 'alongAxis'];
export const METHODS = Object.getOwnPropertyNames(FormulaTensor.prototype).filter((name) => !NO_METHODS.includes(name));

const WITH_ANY_NUMBER_OF_ARGUMENTS = ['reshape', 'expand', 'permute'];
const WITH_A_DEFAULT_ARGUMENT = ['gelu', 'sum', 'mean', 'amax', 'logsumexp', 'chunk'];

// PyTorch's further arguments, such as the `alpha` of `add`, would otherwise be dropped without a word.
for (const name of METHODS.filter((each) => !WITH_ANY_NUMBER_OF_ARGUMENTS.includes(each))) {
  const method: (...args: unknown[]) => unknown = Reflect.get(FormulaTensor.prototype, name);
  const most = method.length + Number(WITH_A_DEFAULT_ARGUMENT.includes(name));
  Reflect.set(FormulaTensor.prototype, name, function (this: FormulaTensor, ...args: unknown[]): unknown {
    if (args.length > most) throw new Error(`${name} takes ${counted(most, 'argument')}, and got ${args.length}`);
    return method.apply(this, args);
  });
}

/** Σ a · b along the last axis, as a matrix product: no product is held on its own. */
export function dot(a: FormulaTensor, b: FormulaTensor): FormulaTensor {
  return a.unsqueeze(-2).matmul(b.unsqueeze(-1)).squeeze(-1).squeeze(-1);
}

/** The softmax along the last axis. A row that holds nothing but −∞ gives zeros, and so does a product with it. */
export function safeSoftmax(scores: FormulaTensor): FormulaTensor {
  return new FormulaTensor({ ...scores.softmax(-1).step, isSafe: true });
}

export function cat(tensors: readonly FormulaTensor[], axis = 0): FormulaTensor {
  if (!Array.isArray(tensors) || tensors.length === 0) throw new Error('cat takes a list of tensors: cat([a, b], -1)');
  const args = tensors.map((tensor) => stepOf('cat', tensor));
  const [first] = args;
  const at = axisIn(first, axis);
  if (args.some(({ shape }) => shape.toSpliced(at, 1).join() !== first.shape.toSpliced(at, 1).join())) {
    throw new Error(`cat cannot join ${args.map(describeShape).join(' and ')} along axis ${axis}`);
  }
  const length = args.reduce((total, { shape }) => total + shape[at], 0);
  const isInteger = args.every((step) => step.isInteger);
  const dimensions = { shape: first.shape.with(at, length), axes: first.axes.with(at, undefined) };
  return new FormulaTensor({ kind: 'cat', axis: at, args, ...dimensions, isInteger });
}

/** A constant tensor, with each element from its flat index. */
export function tabulate(shape: readonly number[], valueAt: (index: number) => number): FormulaTensor {
  const values = new Float64Array(elementCount(shape)).map((_, index) => valueAt(index));
  return new FormulaTensor(constantStep(values, shape));
}

/** 0, 1, … count − 1 */
export function arange(count: number): FormulaTensor {
  if (!Number.isInteger(count)) throw new UnevenSplit(`arange takes a whole number, and got ${count}`);
  return new FormulaTensor({ kind: 'arange', args: [], shape: [count], axes: [undefined], isInteger: true });
}
