// The built-in WebGPU backend's process, which also adds up the time in which its device has work.
import { parentChannel } from '@opdiff/backends/remote/parent-channel';
import { serveDevice } from '@opdiff/backends/remote/serve';
import { openDawn } from '@opdiff/backends/webgpu/dawn';
import { createWebGpuDevice } from '@opdiff/backends/webgpu/device';
import { webgpuBackend } from '@opdiff/backends/webgpu/index';
import type { Device } from '@opdiff/harness/device';

let busyMs = 0;

/** The server awaits each command before it gives the next, so the spans do not overlap. */
function watched(device: Device): Device {
  return new Proxy(device, {
    get(target, key: keyof Device): unknown {
      const member = target[key];
      if (typeof member !== 'function') return member;
      return (...args: unknown[]): unknown => {
        const start = performance.now();
        const stop = (): void => {
          busyMs += performance.now() - start;
        };
        const result = Reflect.apply(member, target, args);
        if (result instanceof Promise) return result.finally(stop);
        stop();
        return result;
      };
    },
  });
}

const device = openDawn().then((gpu) => createWebGpuDevice(webgpuBackend, gpu));
await serveDevice(device.then(watched), parentChannel(), { tasks: { busyMs: () => busyMs } });
process.exit(0);
