import type { Call, Program, Variables } from '@opdiff/harness/device';
import { mapRecord } from '@opdiff/harness/helpers';
import type { Params } from '@opdiff/harness/params';
import { paramsOfRun } from '../calls.ts';
import type { DeviceProgram } from '../kernel-device.ts';
import { isBuiltin } from './builtin.ts';
import type { WebGlDevice } from './device.ts';
import { Plan, Scratch } from './plan.ts';
import type { Draw } from './renderer.ts';
import { prepareUserCall } from './user/user-call.ts';

/** Only a user's kernel gives a promise. */
type PreparedCall = (variables: Variables) => Promise<void> | undefined;

/** Prepared calls, with the temporaries that they use. */
export class WebGlProgram implements DeviceProgram {
  private readonly device: WebGlDevice;
  private readonly scratch: Scratch;
  private readonly calls: PreparedCall[] = [];

  constructor(device: WebGlDevice) {
    this.device = device;
    this.scratch = new Scratch(device.renderer.gl);
  }

  async prepare({ calls }: Program): Promise<void> {
    for (const call of calls) this.calls.push(await this.prepareCall(call));
  }

  async run(variables: Variables): Promise<void> {
    for (const call of this.calls) {
      const pending = call(variables);
      if (pending !== undefined) await pending;
    }
    this.device.renderer.gl.flush();
  }

  discard(): void {
    this.scratch.destroy();
  }

  private async prepareCall(call: Call): Promise<PreparedCall> {
    const { device, scratch } = this;
    const { renderer } = device;
    const kernel = device.kernels.find(call);
    if (!isBuiltin(kernel)) return prepareUserCall(device, kernel, call, scratch);
    const views = mapRecord(call.operands, (view) => device.bufferOf(view).view(view));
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
}
