import type { DeviceInfo, StandIn } from './device.ts';
import type { Expected } from './expected.ts';
import type { Fault, HonestVariant } from './fault.ts';
import type { ForInputs, ForOutputs, SomeOperand } from './operand.ts';
import type { Params, ParamsOf, ParamTable } from './params.ts';
import type { Arithmetic } from './precision.ts';
import type { Stream } from './random.ts';
import type { Source } from './sources.ts';
import type { Tensor } from './tensor.ts';

export type SomeOperands = Readonly<Record<string, SomeOperand>>;
export type ParamValues<Table extends ParamTable> = string extends keyof Table ? Params : ParamsOf<Table>;

export type InputsOf<O> = ForInputs<O, Tensor>;
export type OutputsOf<O> = ForOutputs<O, Expected>;
export type FaultOf<P, O> = Fault<P, InputsOf<O>, OutputsOf<O>>;
export type VariantOf<P, O> = HonestVariant<P, InputsOf<O>, ForOutputs<O, ArrayLike<number>>>;
export type VariantFor<S extends Pick<OpSpec, 'params' | 'operands'>> = VariantOf<ParamsOf<S['params']>, S['operands']>;

/** A kind of input, chosen by the param `input`. Once released, a family keeps its bytes. */
export interface Family<P, O> {
  readonly about: string;
  /** Its elements are independent draws: see `Arithmetic.independent`. */
  readonly independent?: boolean;
  /** Its rows are unlike each other and of ordinary size, so no rounding is common to them: the output's gain is judged. */
  readonly spread?: boolean;
  /** It has values that f16 cannot hold, so a kernel that declares f16 does not get it. */
  readonly pastF16?: boolean;
  /** Whether it makes sense for these params. Default: always. */
  suits?(params: P): boolean;
  /** For a sweep: the length of its sum, and how many values of `input_turn` it takes to cover every place. */
  cover?(params: P): { readonly length: number; readonly turns: number };
  /** A source or the values for each input. `stream` is for what several inputs must agree on. */
  draw(params: P, stream: Stream): ForInputs<O, Source | ArrayLike<number>>;
}

/** A named case. Params left out take their defaults, and conventions left out follow the kernel. */
export type EdgeCase<P> = Partial<P> & {
  readonly why: string;
  /**
   * `full`: too large for the default level. `narrow`: only for kernels of 16 or 8 bits, as others show the same faults
   * on cheaper cases.
   */
  readonly level?: 'full' | 'narrow';
  /** It comes from a rule, which another version of opdiff may not have had. */
  readonly derived?: boolean;
};

/** How an op is benchmarked. Conventions that a shape leaves out follow the kernel. */
export interface Workload<P = Params> {
  readonly shapes: readonly Partial<P>[];
  /** More shapes for the full level, large enough to show a GPU's limit. */
  readonly large?: readonly Partial<P>[];
  /** Only for ops that are sums of products. A product and its addition count as two. */
  flops?(params: P): number;
  /** For operands that a call touches only in part: the bytes that it must move, over the operand's own. */
  shares?(params: P): Readonly<Record<string, number>>;
}

/** All that opdiff knows of an op. Validation, cases, docs, shrinking and diagnosis derive from it. */
export abstract class OpSpec<
  Table extends ParamTable = ParamTable,
  O extends SomeOperands = SomeOperands,
  F = FaultOf<ParamValues<Table>, O>,
> {
  abstract readonly name: string;
  /** What the op computes, for the docs. */
  abstract readonly formula: string;
  /** How its radius is derived, for the docs. */
  abstract readonly bound: string;
  /** Every op also has `input`, `poison` and `offsets`. */
  abstract readonly params: Table;
  abstract readonly operands: O;
  /** The first is the default. */
  abstract readonly families: Readonly<Record<string, Family<ParamValues<Table>, O>>>;
  abstract readonly cases: readonly EdgeCase<ParamValues<Table>>[];
  /** Cases that run with all of a kernel's further conventions on, except those that they set. */
  readonly mixedCases?: readonly EdgeCase<ParamValues<Table>>[];
  /** Mistakes that every op shares (nothing written, a stride ignored, a param remembered) need no entry. */
  readonly faults: readonly F[] = [];
  /** The radius depends on `Arithmetic.looseTrig`. */
  readonly usesTrig: boolean = false;
  /** Under the convention `in_place`, the output that lies where an input does. */
  readonly inPlace: Readonly<Record<string, string>> = { y: 'x' };
  /** Conventions that most cases run in, on a kernel that takes them, in place of the defaults. */
  readonly preferred: Params = {};
  /** Where each output feeds the later ones, as in a fused block: the last. */
  readonly finalOutput: string | undefined = undefined;
  /** Set by opdiff on a user's op that has a built-in op's name. */
  declare readonly replacesBuiltIn?: boolean;
  /** Whether each size is taken past the count limits, by rule. Default: yes, but not for a user's own `reference`. */
  declare readonly crossesLimits?: boolean;
  /** Where sizes are confined: the work that it takes to reach each of their values. */
  declare readonly leastWork?: number;
  /** What `opdiff bench` runs. Default: the largest typical sizes. */
  readonly workload?: Workload<ParamValues<Table>>;

  /** The float64 result, with each element's radius. It never changes its inputs, which may be f64 tensors. */
  abstract reference(inputs: InputsOf<O>, params: ParamValues<Table>, arithmetic: Arithmetic): OutputsOf<O>;

  /** Where several answers are right (a near-tie), the right answer that is nearest to what the kernel gave. */
  nearestAnswer?(
    got: ForOutputs<O, Tensor>,
    inputs: InputsOf<O>,
    params: ParamValues<Table>,
    arithmetic: Arithmetic,
  ): OutputsOf<O>;

  /** By output, the index along its first axis from which on it may hold anything, NaN too: the rows of padding tokens. */
  unjudgedFrom?(inputs: InputsOf<O>, params: ParamValues<Table>): Readonly<Record<string, number>>;

  /** For an op with a `nearestAnswer` that only some params need: whether `reference` will do for these. */
  hasOneAnswer?(params: ParamValues<Table>): boolean;

  /** For an op that `usesTrig` only under some params: true for the others, so that a host and a GPU share their reference. */
  lacksTrig?(params: ParamValues<Table>): boolean;

  /** What runs it on a backend that has no kernel for it, if anything can. */
  standIn?(backend: DeviceInfo): StandIn | undefined;

  /** Why these params are impossible together, with the way out. */
  problem?(params: ParamValues<Table>): string | undefined;

  /** Changes to params that were drawn or shrunk one by one, so that they have no problem. None if they are valid. */
  repair?(params: ParamValues<Table>): Partial<ParamValues<Table>>;

  /** What else a case needs, so that this value of a size matters and the case stays thin. */
  alongside?(size: string, value: number): Partial<ParamValues<Table>>;

  /** About how many multiplications a case takes. Default: the elements of its operands. */
  work?(params: ParamValues<Table>): number;

  /** Other right ways to compute it, for `opdiff mutants`. Import them here, so that no other run loads them. */
  honestVariants?(): Promise<readonly VariantOf<ParamValues<Table>, O>[]>;

  /** The spec with all that it derives filled in. */
  completed?(): OpSpec;
}

export function hasOneAnswer(spec: OpSpec, params: Params): boolean {
  return spec.hasOneAnswer?.(params) ?? spec.nearestAnswer === undefined;
}

/** An instance of any subclass of `OpSpec`. */
export interface SomeOp {
  readonly name: string;
  reference(...args: never[]): unknown;
}

/** Forgets an op's own types. The harness only ever hands it params and operands that its tables describe. */
export function erased(op: SomeOp): OpSpec {
  const spec = op as OpSpec;
  return spec.completed?.() ?? spec;
}
