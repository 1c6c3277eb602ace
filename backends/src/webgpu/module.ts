import type { BackendModule, KernelContext, KernelObject } from '../module.ts';
import type { GpuOperand } from './widener.ts';

export interface WebGpuContext extends KernelContext {
  readonly device: GPUDevice;
  /** Submitted after the kernel returns. */
  readonly encoder: GPUCommandEncoder;
}

export interface WebGpuSetup {
  readonly adapter: GPUAdapter;
  readonly device: GPUDevice;
}

export type WebGpuKernel = KernelObject<GpuOperand, WebGpuContext>;
export type WebGpuModule = BackendModule<GpuOperand, WebGpuContext, WebGpuSetup>;
