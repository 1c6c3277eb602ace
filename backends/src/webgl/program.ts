import type { Call, Variables } from '@opdiff/harness/device';
import { mapRecord } from '@opdiff/harness/helpers';
import type { Params } from '@opdiff/harness/params';
import { paramsOfRun } from '../calls.ts';
import type { DeviceProgram } from '../kernel-device.ts';
import { isBuiltin } from './builtin.ts';
import type { WebGlDevice } from './device.ts';
import { Plan, Scratch } from './plan.ts';
import type { Draw } from './renderer.ts';
import { prepareUserCall } from './user/user-call.ts';
import { withScaling } from './view.ts';

/** Only a user's kernel gives a promise. */
type PreparedCall = (variables: Variables) => Promise<void> | undefined;

async function prepareCall(device: WebGlDevice, call: Call, scratch: Scratch): Promise<PreparedCall> {
  const { renderer } = device;
  const kernel = device.kernels.find(call);
  if (!isBuiltin(kernel)) return prepareUserCall(device, kernel, call, scratch);
  const views = withScaling(mapRecord(call.operands, (view) => device.bufferOf(view).view(view)));
  const compile = (params: Params): Draw[] => {
    const plan = new Plan(scratch);
    kernel.plan(views, params, plan);
    return plan.passes.map((pass) => renderer.compile(pass));
  };
  const fixed = compile(call.params);
  if (!call.varying?.length) return () => void renderer.draw(fixed);
  // A varying param changes only uniforms, so planning again creates nothing.
  return (variables) => void renderer.draw(compile(paramsOfRun(call, variables)));
}

/** Prepared calls, with the temporaries that they use. */
export function webGlProgram(device: WebGlDevice): DeviceProgram {
  const { gl } = device.renderer;
  const scratch = new Scratch(gl);
  const prepared: PreparedCall[] = [];
  return {
    async prepare({ calls }) {
      for (const call of calls) prepared.push(await prepareCall(device, call, scratch));
    },
    async run(variables) {
      for (const call of prepared) {
        const pending = call(variables);
        if (pending !== undefined) await pending;
      }
      gl.flush();
    },
    discard: () => scratch.destroy(),
  };
}
