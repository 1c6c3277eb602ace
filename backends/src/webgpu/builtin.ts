import type { View } from '@opdiff/harness/device';
import type { Params } from '@opdiff/harness/params';
import type { Precision } from '@opdiff/harness/precision';
import type { OpName } from '@opdiff/ops/index';
import type { OpParams } from '../op-types.ts';
import type { WebGpuKernel } from './module.ts';
import type { Teamwork } from './shader/team.ts';

/** Square subgroup matrices that multiply f16 and sum in f32, on an adapter whose subgroups have one size. */
export interface SubgroupMatrices {
  readonly side: number;
  readonly subgroupSize: number;
}

/** What a built-in kernel may adapt to. */
export interface Hardware {
  readonly teamwork: Teamwork;
  /** The least that the adapter uses. */
  readonly subgroupSize: number;
  /** Vectors of f16 are loaded with WGSL's own type. Sums stay in f32. */
  readonly nativeF16: boolean;
  readonly matrices?: SubgroupMatrices;
  /** The most of a weight matrix to bind at once. */
  readonly bindingBytes: number;
  readonly scratchBytes: number;
  readonly workgroupBytes: number;
}

/** One launch of a built-in kernel. */
export interface Dispatch {
  /** WGSL that defines `fn run(item: u32)`. What it calls of shader/ is linked in by name. */
  readonly code: string;
  readonly items: number;
  /** The invocations that share an item, where the hardware gains from that: a power of two. Default: one. */
  readonly lanes?: number;
  /** Members of the uniform `p`, as u32. One named after a varying param follows it from run to run. */
  readonly sizes?: Readonly<Record<string, number | boolean>>;
  /** Members of `p`, as f32. */
  readonly reals?: Readonly<Record<string, number>>;
  /** The operands as the code sees them. Default: the call's. */
  readonly views?: Readonly<Record<string, View>>;
  /** The bytes of `w` to bind, from the start of the operand. Default: all. */
  readonly slab?: { readonly offset: number; readonly size: number };
  /** The length of `scratch`, an array of vec4f that carries results to the call's next dispatch. */
  readonly scratch?: number;
  /** It stores each element of `y` exactly once, with `store_y`, so a pointwise call can go on from there. */
  readonly storesOnce?: boolean;
  /** Item i stores element i of `y`, and loads only element i of these operands. */
  readonly pointwise?: readonly string[];
}

export interface PlanContext extends Hardware {
  readonly views: Readonly<Record<string, View>>;
}

type Plan<P> = (params: P, context: PlanContext) => Dispatch | readonly Dispatch[];

/** What a kernel rounds to in a call on this hardware, if that is less than f32. */
type Narrowing<P> = (params: P, hardware: Hardware) => Partial<Precision> | undefined;

/** One of our kernels. Its `run` is called once, when a program is prepared, and returns what to dispatch. */
interface Builtin {
  readonly builtin: true;
  readonly run: Plan<Params>;
  readonly narrows?: Narrowing<Params>;
}

/** Gives a plan the outward type of a user's kernel, so that one module can hold both kinds. */
export function builtin<Name extends OpName>(
  plan: Plan<OpParams<Name>>,
  narrows?: Narrowing<OpParams<Name>>,
): WebGpuKernel {
  return { builtin: true, run: plan, narrows } as unknown as WebGpuKernel;
}

export function isBuiltin(kernel: object): kernel is Builtin {
  return 'builtin' in kernel;
}
