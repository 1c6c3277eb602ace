import type { DeviceMeter } from '@opdiff/contracts/meter/meter';
import { meterWebGlContext } from '@opdiff/contracts/meter/webgl';
import { meterGpuDevice } from '@opdiff/contracts/meter/webgpu';
import { rig } from './rig.ts';

let counting: DeviceMeter | undefined;

/** A meter on the GPU of this process or page, if its backend has one. */
export function gpuMeter(): DeviceMeter | undefined {
  if (rig.gpuDevice !== undefined) return meterGpuDevice(rig.gpuDevice);
  return rig.gl && meterWebGlContext(rig.gl);
}

/** A task that starts a count, or ends it and gives its dispatches. Between counts no meter slows the device. */
export function dispatchTask(step: 'start' | 'stop'): number | undefined {
  const dispatches = counting?.counts.dispatches;
  counting?.stop();
  counting = step === 'start' ? gpuMeter() : undefined;
  return dispatches;
}
