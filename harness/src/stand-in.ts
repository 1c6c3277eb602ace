import type { Accepts, Device, KernelInfo, Support } from './device.ts';
import type { Params } from './params.ts';
import type { Arithmetic } from './precision.ts';

/** What runs an op on a backend that has no kernel for it, out of the kernels that it has. */
export interface StandIn {
  readonly info: KernelInfo;
  /** Of the values that it accepts of each convention, those that are worth a case, the usual one first. */
  readonly tried: Accepts;
  /** A device that takes calls of the op. */
  wrap(device: Device): Device;
  support(device: Device, id: string, params: Params): Promise<Support>;
  /** What a case that it supports is judged by, given what it would be at full precision. */
  arithmetic(id: string, full: Arithmetic): Arithmetic;
}
