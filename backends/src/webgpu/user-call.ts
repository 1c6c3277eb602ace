import type { Call, Variables } from '@opdiff/harness/device';
import { mapRecord } from '@opdiff/harness/helpers';
import { stridesOf } from '@opdiff/harness/view';
import { paramsOfRun } from '../calls.ts';
import type { WebGpuDevice } from './device.ts';
import type { GpuState } from './machine.ts';
import type { UserContext } from './module.ts';

/** A call of a user's kernel, which encodes its work afresh on each run. */
export type UserCall = (variables: Variables) => Promise<void>;

/** Each call is a submission of its own, since a kernel may write the same uniform buffer on every call. */
async function submitted(
  { device, commands }: GpuState,
  work: (encoder: GPUCommandEncoder) => unknown,
): Promise<unknown> {
  commands.submit();
  const encoder = device.createCommandEncoder();
  const finish = encoder.finish.bind(encoder);
  let finishedByKernel = false;
  encoder.finish = (descriptor) => {
    finishedByKernel = true;
    return finish(descriptor);
  };
  const result = await work(encoder);
  if (!finishedByKernel) device.queue.submit([finish()]);
  return result;
}

export async function prepareUserCall(owner: WebGpuDevice, call: Call, widen: boolean): Promise<UserCall> {
  const { machine, kernels } = owner;
  const { device, widener } = machine;
  const kernel = kernels.find(call);
  const operands = mapRecord(call.operands, (view) => owner.operandOf(view));
  const strides = mapRecord(call.operands, stridesOf);
  const widened = widen ? call.writes.flatMap((name) => operands[name] ?? []) : [];
  const packed = await owner.packed(kernel, call, (weights) =>
    submitted(machine, (encoder) => kernel.pack?.(weights, call.params, { device, encoder, strides })),
  );
  return async (variables) => {
    const params = paramsOfRun(call, variables);
    kernels.reads.watch(call, operands, params);
    widener.outputs = widened;
    try {
      await submitted(machine, (encoder) => {
        const context: UserContext = { device, encoder, strides, packed, call, widener };
        return kernel.run(operands, params, context);
      });
    } finally {
      widener.outputs = [];
    }
  };
}
