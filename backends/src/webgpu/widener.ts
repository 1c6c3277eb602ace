/** An operand as a kernel gets it. It is a valid `GPUBufferBinding`. */
export interface GpuOperand {
  readonly buffer: GPUBuffer;
  readonly offset: number;
  readonly size: number;
}

/**
 * Robust buffer access hides a write past the end of a binding. This stretches the bindings of a call's outputs over
 * the guard band behind them, where such a write shows. Inputs stay exact: a kernel may read past them and discard
 * what it gets.
 */
export class Widener {
  /** The operands whose bindings are stretched at present. */
  outputs: readonly GpuOperand[] = [];
  /** A shader that guards with `arrayLength` would take the guard band for its own. */
  private lengthIsRead = false;
  private readonly maxBytes: number;

  constructor(device: GPUDevice) {
    this.maxBytes = device.limits.maxStorageBufferBindingSize;
    const createShaderModule = device.createShaderModule.bind(device);
    const createBindGroup = device.createBindGroup.bind(device);
    device.createShaderModule = (descriptor) => {
      this.lengthIsRead ||= String(descriptor?.code).includes('arrayLength');
      return createShaderModule(descriptor);
    };
    device.createBindGroup = (descriptor) => {
      if (this.lengthIsRead || this.outputs.length === 0) return createBindGroup(descriptor);
      return createBindGroup({ ...descriptor, entries: Array.from(descriptor.entries, (entry) => this.widen(entry)) });
    };
  }

  private widen(entry: GPUBindGroupEntry): GPUBindGroupEntry {
    const { buffer, offset = 0, size } = entry.resource as GPUBufferBinding;
    const endsAnOutput = (output: GpuOperand): boolean =>
      output.buffer === buffer && size !== undefined && offset + size === output.offset + output.size;
    if (!this.outputs.some(endsAnOutput)) return entry;
    const most = this.maxBytes - (this.maxBytes % 4);
    return { ...entry, resource: { buffer, offset, size: Math.min(buffer.size - offset, most) } };
  }
}
