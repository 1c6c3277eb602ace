import type { Expected } from './expected.ts';
import type { Arithmetic, Precision } from './precision.ts';
import type { Tensor } from './tensor.ts';

/** The ways in which real kernels go wrong. Every known fault belongs to one. */
export const FAULT_CLASSES = [
  'strides',
  'tails',
  'head mapping',
  'quant decoding',
  'f16 overflow',
  'precision',
  'exponential overflow',
  'softmax',
  'sinks',
  'window',
  'unused slots',
  'rope conventions',
  'param ignored',
  'selection',
  'recurrent state',
  'state between calls',
  'replay',
  'races',
  'index arithmetic',
  'allocation',
  'formula',
  'wiring',
] as const;

export type FaultClass = (typeof FAULT_CLASSES)[number];

/** One case, as a known fault sees it. */
export interface FaultContext<P, Inputs, Outputs> {
  readonly params: P;
  readonly inputs: Inputs;
  readonly arithmetic: Arithmetic;
  /** The op's reference, on this case or with some params or inputs changed. Each call gives new arrays. */
  reference(change?: { readonly params?: Partial<P>; readonly inputs?: Partial<Inputs> }): Outputs;
  /** What an operand held before the call: dirt, for an output. */
  before(operand: string): Tensor;
  /** `count` elements of an operand's memory from `start` on, with its row padding and the guard bands around it. */
  memory(operand: string, start: number, count: number): Float64Array;
  /** The params of the call before this one, on the same device. */
  readonly previous: P | undefined;
  /** In diagnosis, the kernel's own outputs. */
  readonly got: Tensors | undefined;
}

/** A mistake that people make in an op, as a small change to its formula. */
export interface Fault<P, Inputs, Outputs> {
  /** Unique within the op, in kebab-case. */
  readonly name: string;
  readonly class: FaultClass;
  /** Completes "looks like …". */
  readonly looksLike: string;
  /** What the faulty kernel gives, within what radius; nothing where the mistake makes no difference. */
  outputs(context: FaultContext<P, Inputs, Outputs>): Outputs | undefined;
}

export type Tensors = Readonly<Record<string, Tensor>>;
export type ExpectedOutputs = Readonly<Record<string, Expected>>;

/** Another right way to compute an op, in simulated device arithmetic. It must never fail. */
export interface HonestVariant<P, Inputs, Values> {
  readonly name: string;
  /** What it declares. Default: full precision. */
  readonly precision?: Partial<Precision>;
  /** It needs a GPU's allowance for `sin`, `cos` or f16. */
  readonly gpu?: boolean;
  /** The conventions that it takes. Default: all. */
  readonly accepts?: { readonly [Name in keyof P]?: readonly P[Name][] };
  /** Every output, whole and dense. The harness rounds it to the output's type. */
  compute(inputs: Inputs, params: P): Values;
}
