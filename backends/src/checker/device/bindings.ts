import { cached, once } from '@opdiff/harness/helpers';
import { NotCovered } from '../run/watch.ts';
import { type ComputeShader, compileShader } from '../wgsl/compile.ts';
import { after } from './hooks.ts';
import type { Memory } from './memory.ts';

/** A bind group as a pass holds it. */
export interface SetGroup {
  readonly group: GPUBindGroup;
  readonly offsets: readonly number[];
}

interface GroupContents {
  /** Textures and samplers are left out. */
  readonly buffers: ReadonlyMap<number, GPUBufferBinding>;
  /** The bindings that take a dynamic offset, in the order of the offsets. */
  readonly dynamic: readonly number[];
}

function bufferBinding(resource: GPUBindingResource): GPUBufferBinding | undefined {
  if (resource instanceof GPUBuffer) return { buffer: resource };
  const { buffer, offset, size } = resource as GPUBufferBinding;
  return buffer && { buffer, offset, size };
}

/** What a device's pipelines and bind groups were made from. Callers reuse descriptors, so all is copied at once. */
export class Bindings {
  private readonly memory: Memory;
  private readonly sources = new WeakMap<GPUShaderModule, string>();
  private readonly shaders = new WeakMap<GPUComputePipeline, () => ComputeShader>();
  /** A module may make the same pipeline for every call. */
  private readonly compiled = new Map<string, ComputeShader>();
  private readonly dynamic = new WeakMap<GPUBindGroupLayout, readonly number[]>();
  private readonly groups = new WeakMap<GPUBindGroup, GroupContents>();
  private readonly layouts = new WeakMap<GPUPipelineLayout, readonly (GPUBindGroupLayout | null | undefined)[]>();

  constructor(device: GPUDevice, memory: Memory) {
    this.memory = memory;
    after(device, 'createShaderModule', (module, { code }) => this.sources.set(module, code));
    after(device, 'createBindGroupLayout', (layout, { entries }) => {
      const bindings = [...entries].filter(({ buffer }) => buffer?.hasDynamicOffset).map(({ binding }) => binding);
      this.dynamic.set(
        layout,
        bindings.sort((a, b) => a - b),
      );
    });
    after(device, 'createPipelineLayout', (layout, { bindGroupLayouts }) =>
      this.layouts.set(layout, [...bindGroupLayouts]),
    );
    after(device, 'createComputePipeline', (pipeline, descriptor) => this.follower(descriptor)(pipeline));
    after(device, 'createComputePipelineAsync', (made, descriptor) => made.then(this.follower(descriptor), () => {}));
    after(device, 'createBindGroup', (group, { layout, entries }) => {
      const buffers = new Map<number, GPUBufferBinding>();
      for (const { binding, resource } of entries) {
        const bound = bufferBinding(resource);
        if (bound) buffers.set(binding, bound);
      }
      this.groups.set(group, { buffers, dynamic: this.dynamic.get(layout) ?? [] });
    });
  }

  /** Compiles on first use, by when Dawn has accepted a dispatch of it. */
  shaderOf(pipeline: GPUComputePipeline | undefined): ComputeShader {
    const shader = pipeline && this.shaders.get(pipeline);
    if (shader === undefined) throw new NotCovered('a pipeline of another device');
    return shader();
  }

  /** The bytes behind each of the shader's bindings. */
  bound({ bindings }: ComputeShader, groups: readonly (SetGroup | undefined)[]): Uint8Array[] {
    return bindings.map(({ group, binding, name }) => {
      const set = groups[group];
      const contents = set && this.groups.get(set.group);
      const found = contents?.buffers.get(binding);
      if (!set || !contents || !found) throw new NotCovered(`${name}, which is not bound to a buffer`);
      const { buffer, offset = 0, size = buffer.size - offset } = found;
      return this.memory.range(buffer, offset + (set.offsets[contents.dynamic.indexOf(binding)] ?? 0), size);
    });
  }

  private follower({ compute, layout }: GPUComputePipelineDescriptor): (pipeline: GPUComputePipeline) => void {
    const code = this.sources.get(compute.module);
    const constants = Object.entries(compute.constants ?? {}).map(([name, value]) => [name, Number(value)]);
    const stage = {
      entryPoint: compute.entryPoint,
      constants: Object.fromEntries(constants),
    };
    return (pipeline) => {
      if (code === undefined) return;
      const compile = (): ComputeShader => compileShader(code, stage);
      this.shaders.set(
        pipeline,
        once(() => cached(this.compiled, JSON.stringify(stage) + code, compile)),
      );
      after(pipeline, 'getBindGroupLayout', (given, index) => {
        const explicit = layout === 'auto' ? undefined : this.layouts.get(layout)?.[index];
        if (explicit) this.dynamic.set(given, this.dynamic.get(explicit) ?? []);
      });
    };
  }
}
