import type { BackendModule, KernelContext } from '../module.ts';

/** A gpu.js texture. Inside a gpu.js kernel it is indexed like a nested array. */
export interface GpuTexture {
  /** Its sizes, innermost first, as the `output` setting of a kernel takes them. */
  readonly output: readonly number[];
  toArray(): GpuValues;
  delete(): void;
}

/** Numbers, flat or nested, in row-major order. */
export type GpuValues = ArrayLike<number> | readonly GpuValues[];

/** The `this` of a gpu.js kernel function. */
export interface GpuThread {
  readonly thread: { readonly x: number; readonly y: number; readonly z: number };
  readonly output: { readonly x: number; readonly y: number; readonly z: number };
  readonly constants: Readonly<Record<string, number>>;
}

export interface GpuKernel {
  (...values: unknown[]): GpuTexture | GpuValues;
  setOutput(output: readonly number[]): GpuKernel;
  destroy(): void;
}

/** The most used part of gpu.js's `GPU`. The object is the real one. */
export interface GpuJs {
  createKernel(kernel: string | ((this: GpuThread, ...values: never[]) => unknown), settings?: object): GpuKernel;
  addFunction(source: string | ((...values: never[]) => unknown), settings?: object): GpuJs;
  addNativeFunction(name: string, source: string, settings?: object): GpuJs;
}

export interface WebGlSetup {
  readonly gpu: GpuJs;
}

export interface WebGlContext extends KernelContext, WebGlSetup {}

export type WebGlModule = BackendModule<GpuTexture, WebGlContext, WebGlSetup>;
