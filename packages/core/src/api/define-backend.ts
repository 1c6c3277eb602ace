import type { GpuTexture, GpuValues, WebGlSetup } from '@opdiff/backends/webgl/types';
import type { BackendKind } from '@opdiff/harness/device';
import type { ForOperands, ForOutputs } from '@opdiff/harness/operand';
import type { Params } from '@opdiff/harness/params';
import type { Precision } from '@opdiff/harness/precision';
import type { Ops } from '@opdiff/ops/index';
import type {
  AcceptsOf,
  ArrayOf,
  CheckedAccepts,
  HostOperandsOf,
  InstanceOf,
  KernelParams,
  Merged,
  OpOrSpec,
  Plain,
  Spec,
  SpecOf,
  SpecOrClass,
} from './op-types.ts';

/** A backend module's default export, whatever its kind and ops. */
export interface BackendDefinition {
  readonly name?: string;
  readonly ops: object;
}

interface SetupOf {
  host: unknown;
  webgpu: { readonly adapter: GPUAdapter; readonly device: GPUDevice };
  webgl: WebGlSetup;
}

interface DeviceContextOf {
  host: unknown;
  /** opdiff submits `encoder` after the kernel returns. */
  webgpu: { readonly device: GPUDevice; readonly encoder: GPUCommandEncoder };
  webgl: WebGlSetup;
}

interface OperandsOf<S extends Spec, P> {
  host: HostOperandsOf<S, P>;
  webgpu: Plain<ForOperands<S['operands'], Required<Readonly<GPUBufferBinding>> & { readonly buffer: GPUBuffer }>>;
  webgl: Plain<ForOperands<S['operands'], GpuTexture>>;
}

type WebGlOutputs<S extends Spec> = Plain<ForOutputs<S['operands'], GpuTexture | GpuValues>>;
type ResultOf<S extends Spec, Kind> = Kind extends 'webgl' ? WebGlOutputs<S> | Promise<WebGlOutputs<S>> : unknown;

type Context<S extends Spec, Kind extends BackendKind> = DeviceContextOf[Kind] & {
  /** The step of each axis of each operand, in elements. */
  readonly strides: Plain<ForOperands<S['operands'], readonly number[]>>;
  /** What `pack` returned. */
  readonly packed?: unknown;
};

type TypedKernel<S extends Spec, Kind extends BackendKind, P> = (
  operands: OperandsOf<S, P>[Kind],
  params: P,
  context: Context<S, Kind>,
) => ResultOf<S, Kind>;

/** The type of one kernel function, for a kernel in a file of its own: `Kernel<'matvec', 'webgpu'>`. */
export type Kernel<
  Op extends OpOrSpec,
  Kind extends BackendKind = 'host',
  Accepted extends AcceptsOf<SpecOf<Op>> = Record<never, never>,
> = TypedKernel<SpecOf<Op>, Kind, KernelParams<SpecOf<Op>, Accepted>>;

interface Declarations<P> {
  /** The name in reports. */
  readonly name?: string;
  /** `true`, or the reason why not. */
  supports?(params: P, op: string): boolean | string;
  /** What it computes in, if that is below f32. */
  readonly precision?: Partial<Precision> | ((params: P) => Partial<Precision>);
  /** A key that starts with `_` is the author's own. */
  readonly [own: `_${string}`]: unknown;
}

interface KernelBody<S extends Spec, Kind extends BackendKind, P> extends Declarations<P> {
  /** The shapes that it takes: for a param, its values, or a function of the params that gives them. */
  readonly params?: {
    readonly [Name in Exclude<keyof P, keyof AcceptsOf<S>>]?:
      | readonly P[Name][]
      | ((params: P) => P[Name] | readonly P[Name][]);
  };
  readonly run: TypedKernel<S, Kind, P>;
  /** Repacks the operand `w` from host memory, once for each weight. The result is `context.packed`. */
  pack?(
    weights: ArrayOf<P extends { w_type: infer Type } ? Type : 'f32'>,
    params: P,
    context: Context<S, Kind>,
  ): unknown;
}

type KernelObject<S extends Spec, Kind extends BackendKind, OfBackend, OfKernel> = {
  /** The values that it takes of each convention. */
  readonly accepts?: CheckedAccepts<OfKernel, S>;
} & NoInfer<KernelBody<S, Kind, KernelParams<S, Merged<OfBackend, OfKernel>>>>;

type KernelList<S extends Spec, Kind extends BackendKind, OfBackend, OfEach> = {
  readonly [Index in keyof OfEach]: KernelObject<S, Kind, OfBackend, OfEach[Index]>;
};

/**
 * `Own` is inferred as a kernel's own `accepts`, or as the list of them; it stays unknown for a list that holds only
 * functions. The last member makes TypeScript read a list as a tuple, so that each kernel keeps its own types.
 */
type OpEntry<S extends Spec, Kind extends BackendKind, OfBackend, Own> =
  | NoInfer<TypedKernel<S, Kind, KernelParams<S, OfBackend>>>
  | KernelObject<S, Kind, OfBackend, Own>
  | (KernelList<S, Kind, OfBackend, Own> & Iterable<unknown>)
  | NoInfer<unknown extends Own ? readonly KernelObject<S, Kind, OfBackend, unknown>[] : never>
  | readonly [never];

type OwnByName<Own> = { [S in InstanceOf<Own> as S['name']]: S };
/** A user's op replaces a built-in one of its name. One whose name has no literal type cannot be told from any. */
type Replaced<Own> = string extends keyof OwnByName<Own> ? never : keyof OwnByName<Own>;
type Unnamed<Own> = Extract<OwnByName<Own>[string & keyof OwnByName<Own>], Spec>;
/** So a built-in op's kernel may also use the operands and params of such an op, whose name a release may have taken. */
type BuiltIn<S extends Spec, Own> = string extends keyof OwnByName<Own>
  ? {
      name: S['name'];
      params: Merged<Unnamed<Own>['params'], S['params']>;
      operands: Merged<Unnamed<Own>['operands'], S['operands']>;
    }
  : S;
type SpecsByName<Own> = { [Name in Exclude<keyof Ops, Replaced<Own>>]: BuiltIn<SpecOf<Name>, Own> } & OwnByName<Own>;
type Named<Own, Name> = Name extends keyof SpecsByName<Own> ? Extract<SpecsByName<Own>[Name], Spec> : Spec;
type KnownOp<Own, Name> = Name extends keyof SpecsByName<Own> ? unknown : `there is no op named ${Name & string}`;

interface Definition<Kind extends BackendKind, Own, OfBackend, OfKernels> extends Declarations<Params> {
  /** Default: `host`. */
  readonly kind?: Kind;
  /** The WebGPU features that it needs. */
  readonly features?: Kind extends 'webgpu' ? readonly string[] : never;
  /** Ops of your own that it has kernels for. */
  readonly specs?: readonly Own[];
  /** The values that all of its kernels take of each convention. */
  readonly accepts?: CheckedAccepts<OfBackend, NoInfer<SpecOf<keyof Ops> | InstanceOf<Own>>>;
  setup?(context: SetupOf[Kind]): unknown;
  teardown?(context: SetupOf[Kind]): unknown;
  readonly ops: {
    readonly [Name in keyof OfKernels]: OpEntry<NoInfer<Named<Own, Name>>, Kind, NoInfer<OfBackend>, OfKernels[Name]> &
      KnownOp<Own, Name>;
  };
}

/** Gives each kernel the exact types of its operands, params and context. It returns its argument. */
export function defineBackend<
  Kind extends BackendKind = 'host',
  Own extends SpecOrClass = never,
  const OfBackend = unknown,
  const OfKernels = { [Name in keyof SpecsByName<Own>]?: unknown },
>(definition: Definition<Kind, Own, OfBackend, OfKernels>): BackendDefinition {
  return definition;
}
