import type { Variables } from '@opdiff/harness/device';
import type { Params } from '@opdiff/harness/params';
import { paramsOfRun } from '../calls.ts';
import type { Builtin } from './builtin.ts';
import type { CallSite, Step } from './call-site.ts';
import { Plan } from './plan.ts';
import type { Draw } from './renderer.ts';

/** Compiles a call of one of our kernels. A varying param changes only uniforms, so planning again creates nothing. */
export function prepareBuiltin(kernel: Builtin, { call, views, renderer, scratch }: CallSite): Step {
  const compile = (params: Params): Draw[] => {
    const plan = new Plan(scratch);
    kernel.plan(views, params, plan);
    return plan.passes.map((pass) => renderer.compile(pass));
  };
  const fixed = compile(call.params);
  if (!call.varying?.length) return (): undefined => void renderer.draw(fixed);
  return (variables: Variables): undefined => void renderer.draw(compile(paramsOfRun(call, variables)));
}
