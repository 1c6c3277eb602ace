import type { HostModule } from '@opdiff/backends/host/kernel';
import type { WebGpuModule } from '@opdiff/backends/webgpu/module';

/** Gives a backend module its types. It returns its argument, so a plain object works as well. */
export function defineBackend(module: HostModule & { readonly kind?: 'host' }): HostModule;
export function defineBackend(module: WebGpuModule & { readonly kind: 'webgpu' }): WebGpuModule;
export function defineBackend(module: HostModule | WebGpuModule): HostModule | WebGpuModule {
  return module;
}
