import type { Call } from '@opdiff/harness/device';
import type { BackendModule, KernelContext, KernelObject } from '../module.ts';
import type { GpuOperand, Widener } from './widener.ts';

export interface WebGpuContext extends KernelContext {
  readonly device: GPUDevice;
  /** Submitted after the kernel returns. */
  readonly encoder: GPUCommandEncoder;
}

/** What a user's kernel gets. The additions are for `wgsl()`. */
export interface UserContext extends WebGpuContext {
  readonly call: Call;
  readonly widener: Widener;
}

export interface WebGpuSetup {
  readonly adapter: GPUAdapter;
  readonly device: GPUDevice;
}

export type WebGpuKernel = KernelObject<GpuOperand, WebGpuContext>;
export type WebGpuModule = BackendModule<GpuOperand, WebGpuContext, WebGpuSetup>;
