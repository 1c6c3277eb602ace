import type { Params } from '@opdiff/harness/params';
import type { OpName } from '@opdiff/ops/index';
import type { KernelObject } from '../module.ts';
import type { OpOperands, OpParams } from '../op-types.ts';
import type { Plan } from './plan.ts';
import type { GpuTexture, WebGlContext } from './types.ts';
import type { TextureView } from './view.ts';

export type WebGlKernel = KernelObject<GpuTexture, WebGlContext>;

/** One of our kernels. It lists its passes ahead, so that a run has only to draw. */
export interface Builtin extends WebGlKernel {
  plan(operands: Readonly<Record<string, TextureView>>, params: Params, plan: Plan): void;
}

export function isBuiltin(kernel: WebGlKernel): kernel is Builtin {
  return 'plan' in kernel;
}

/** `supports` names what is too large for the kernel's textures. */
export function builtin<Name extends OpName>(
  plan: (operands: OpOperands<Name, TextureView>, params: OpParams<Name>, plan: Plan) => void,
  supports?: (params: OpParams<Name>) => true | string,
): Builtin {
  const run = (): never => {
    throw new Error('a built-in WebGL kernel runs only on a WebGL device');
  };
  return { run, plan, supports } as unknown as Builtin;
}
