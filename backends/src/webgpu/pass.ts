import type { GpuState } from './machine.ts';

/** A dispatch that is ready to encode. */
export interface BoundDispatch {
  readonly pipeline: GPUComputePipeline;
  readonly bindGroup: GPUBindGroup;
  readonly across: number;
  readonly down: number;
}

/**
 * Consecutive dispatches of built-in kernels, as one compute pass. A command buffer runs only once, and encoding one
 * takes as long as running it. So a pass that is replayed encodes its next run while the device works on this one.
 */
export class ComputePass {
  readonly launches: BoundDispatch[] = [];
  private readonly machine: GpuState;
  private next: GPUCommandBuffer | undefined;
  private hasRun = false;

  constructor(machine: GpuState) {
    this.machine = machine;
  }

  run(): void {
    const { commands } = this.machine;
    commands.append(this.next ?? this.encode());
    this.next = undefined;
    if (this.hasRun) commands.whileWaiting = this.encodeNext;
    this.hasRun = true;
  }

  private readonly encodeNext = (): void => {
    this.next = this.encode();
  };

  private encode(): GPUCommandBuffer {
    const encoder = this.machine.device.createCommandEncoder();
    const pass = encoder.beginComputePass();
    // An index, because an iterator allocates on each step until the function is optimized.
    for (let index = 0; index < this.launches.length; index++) {
      const { pipeline, bindGroup, across, down } = this.launches[index];
      pass.setPipeline(pipeline);
      pass.setBindGroup(0, bindGroup);
      pass.dispatchWorkgroups(across, down);
    }
    pass.end();
    return encoder.finish();
  }
}
