import type { Accepts, BackendKind } from '@opdiff/harness/device';
import type { Params, ParamValue } from '@opdiff/harness/params';
import type { Precision } from '@opdiff/harness/precision';

/** The values that a kernel takes of one param: a list, or what follows from the other params. */
export type Taken = readonly ParamValue[] | ((params: Params) => ParamValue | readonly ParamValue[]);

/** What a backend says for all of its kernels, or a kernel for itself. */
export interface Declarations {
  readonly accepts?: Accepts;
  /** `true`, or the reason why not. */
  supports?(params: Params, op: string): boolean | string;
  readonly precision?: Partial<Precision> | ((params: Params) => Partial<Precision>);
}

/** What every kind of kernel finds in its context. */
export interface KernelContext {
  /** The step of each axis of each operand, in elements. */
  readonly strides: Readonly<Record<string, readonly number[]>>;
  /** What `pack` returned. */
  readonly packed?: unknown;
}

export type KernelFunction<Operand, Context> = (
  operands: Readonly<Record<string, Operand | undefined>>,
  params: Params,
  context: Context,
) => unknown;

export type Weights = Float32Array | Uint16Array | Uint8Array;

export interface KernelObject<Operand, Context> extends Declarations {
  readonly name?: string;
  /** The shapes that it takes, by param. */
  readonly params?: Readonly<Record<string, Taken>>;
  readonly run: KernelFunction<Operand, Context>;
  /** Repacks the operand `w` from its host array, once for each weight. */
  pack?(weights: Weights, params: Params, context: Context): unknown;
}

export type KernelEntry<Operand, Context> =
  KernelFunction<Operand, Context> | KernelObject<Operand, Context> | readonly KernelObject<Operand, Context>[];

/** The default export of a user's backend module, with the types of its ops erased. */
export interface BackendModule<Operand = unknown, Context = KernelContext, Setup = unknown> extends Declarations {
  readonly name: string;
  readonly kind?: BackendKind;
  /** The WebGPU features that it needs. */
  readonly features?: readonly string[];
  setup?(context: Setup): unknown;
  teardown?(context: Setup): unknown;
  readonly ops: Readonly<Record<string, KernelEntry<Operand, Context>>>;
  /** Only for our own backends: see `KernelInfo`. */
  readonly acceptsAll?: boolean;
  /** Under `--fill`, the two modules whose kernels it has. */
  readonly filled?: Readonly<Record<'own' | 'builtIn', BackendModule<Operand, Context, Setup>>>;
}
