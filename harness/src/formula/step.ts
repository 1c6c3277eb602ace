/** A traced formula is plain data: a graph of steps, for one set of shapes. */
import type { FloatType } from '../dtype.ts';
import type { Expected } from '../expected.ts';
import { denseStrides } from '../tensor.ts';
import type { FunctionName } from './functions.ts';

/** Each works along the last axis, which the first four remove. */
export type AlongAxis = 'sum' | 'mean' | 'amax' | 'logsumexp' | 'softmax' | 'cumsum';

/** Where a view's elements lie among those of its source. A stride of 0 repeats them. */
export interface Layout {
  readonly offset: number;
  readonly strides: readonly number[];
}

interface InputOperation {
  readonly kind: 'input';
  readonly name: string;
  /** A matrix of weights. */
  readonly isWeight: boolean;
  readonly isCache: boolean;
}

export type Operation =
  | InputOperation
  | { readonly kind: 'constant'; readonly values: Float64Array }
  | { readonly kind: 'view'; readonly layout: Layout }
  | { readonly kind: 'cat' | 'indexSelect'; readonly axis: number }
  /** Both arguments are [...batch, rows, terms]: the second is transposed already. */
  | { readonly kind: 'matmul' }
  /** For a write at the places that its argument lists: each place itself, or else their count plus where it is listed. */
  | { readonly kind: 'sources' }
  | { readonly kind: 'arange' | 'where' | AlongAxis | FunctionName }
  /** Only in known faults: a step that gives whatever `change` makes of its arguments. */
  | { readonly kind: 'tampered'; change(...args: Expected[]): Expected };

export interface Dimensions {
  readonly shape: readonly number[];
  /** The name of each axis, where it has one. */
  readonly axes: readonly (string | undefined)[];
}

export type Step = Operation &
  Dimensions & {
    /** Those of an elementwise step have its shape. */
    readonly args: readonly Step[];
    /** An index or a condition. */
    readonly isInteger: boolean;
    /** Of a softmax: a wholly masked row gives zeros, where it is otherwise undefined. */
    readonly isSafe?: boolean;
    /** Of a traced function: the type that it keeps this result in. A kernel may do as the function does. */
    readonly heldIn?: FloatType;
  };

/** The last step of each output. */
export type Formula = Readonly<Record<string, Step>>;

export function movesData({ kind }: Step): boolean {
  return kind === 'view' || kind === 'cat' || kind === 'indexSelect';
}

export function layoutOf(step: Step): Layout {
  return step.kind === 'view' ? step.layout : { offset: 0, strides: denseStrides(step.shape) };
}

/** The step whose elements `layoutOf` counts. */
export function sourceOf(step: Step): Step {
  return step.kind === 'view' ? step.args[0] : step;
}

/** The step behind any number of views. */
export function behindViews(step: Step): Step {
  return step.kind === 'view' ? behindViews(step.args[0]) : step;
}

/** The float inputs that a step is made of by moving data alone. */
export function inputsOf(step: Step): InputOperation[] {
  if (step.kind === 'input') return step.isInteger ? [] : [step];
  return movesData(step) ? step.args.flatMap(inputsOf) : [];
}

export function isDense(shape: readonly number[], { strides }: Layout): boolean {
  return denseStrides(shape).every((stride, axis) => shape[axis] === 1 || stride === strides[axis]);
}

export function lastOf({ shape }: Dimensions): number {
  return shape.at(-1) ?? 1;
}

/** Where each element of the leading `rank` axes starts, in row-major order. */
export function startsOf(shape: readonly number[], { offset, strides }: Layout, rank = shape.length - 1): Int32Array {
  let starts = Int32Array.of(offset);
  for (let axis = 0; axis < rank; axis++) {
    const size = shape[axis];
    if (size === 1) continue;
    const finer = new Int32Array(starts.length * size);
    for (let outer = 0; outer < starts.length; outer++) {
      for (let i = 0; i < size; i++) finer[outer * size + i] = starts[outer] + i * strides[axis];
    }
    starts = finer;
  }
  return starts;
}

/** Every step once, after its arguments. */
export function stepsOf(formula: Formula): Step[] {
  const steps = new Set<Step>();
  const visit = (step: Step): void => {
    if (steps.has(step)) return;
    step.args.forEach(visit);
    steps.add(step);
  };
  Object.values(formula).forEach(visit);
  return [...steps];
}

/** The formula with some steps replaced. `change` gets each step on its new arguments, and as it was. */
export function rewritten(formula: Formula, change: (step: Step, original: Step) => Step | undefined): Formula {
  const replaced = new Map<Step, Step>();
  for (const original of stepsOf(formula)) {
    const step = { ...original, args: original.args.map((arg) => replaced.get(arg) as Step) };
    replaced.set(original, change(step, original) ?? step);
  }
  return Object.fromEntries(Object.entries(formula).map(([name, step]) => [name, replaced.get(step) as Step]));
}

export function computes(step: Step): boolean {
  return step.args.length > 0 && !movesData(step);
}
