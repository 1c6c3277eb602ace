// Copies an operand between two layouts, on the device.
import { cached } from '@opdiff/harness/helpers';

/** Where the blocks of a tensor lie in a binding, in bytes. */
export interface Strided {
  readonly binding: GPUBufferBinding;
  readonly start: number;
  readonly steps: readonly number[];
}

const WORKGROUP_SIZE = 64;
const MAX_WORKGROUPS = 4096;

/** Units are 1, 2 or 4 bytes, and neighbours in a word belong to different invocations: hence the atomics. */
const CODE = `
struct Axis { size: u32, src_step: u32, dst_step: u32 }
struct Copy { units: u32, mask: u32, src_start: u32, dst_start: u32, rank: u32, axes: array<Axis> }

@group(0) @binding(0) var<storage, read> copy: Copy;
@group(0) @binding(1) var<storage, read> src: array<u32>;
@group(0) @binding(2) var<storage, read_write> dst: array<atomic<u32>>;

@compute @workgroup_size(${WORKGROUP_SIZE})
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(num_workgroups) groups: vec3u) {
  let unit = id.y * groups.x * ${WORKGROUP_SIZE}u + id.x;
  if (unit >= copy.units) { return; }
  var rest = unit;
  var src_byte = copy.src_start;
  var dst_byte = copy.dst_start;
  for (var i = 0u; i < copy.rank; i++) {
    let axis = copy.axes[i];
    src_byte += (rest % axis.size) * axis.src_step;
    dst_byte += (rest % axis.size) * axis.dst_step;
    rest /= axis.size;
  }
  let bits = (src[src_byte / 4u] >> (8u * (src_byte % 4u))) & copy.mask;
  let shift = 8u * (dst_byte % 4u);
  atomicAnd(&dst[dst_byte / 4u], ~(copy.mask << shift));
  atomicOr(&dst[dst_byte / 4u], bits << shift);
}`;

const pipelines = new WeakMap<GPUDevice, GPUComputePipeline>();

function pipelineOn(device: GPUDevice): GPUComputePipeline {
  return cached(pipelines, device, () => {
    const module = device.createShaderModule({ label: 'opdiff restride', code: CODE });
    return device.createComputePipeline({ layout: 'auto', compute: { module } });
  });
}

export function dispatch(
  encoder: GPUCommandEncoder,
  pipeline: GPUComputePipeline,
  groups: ReadonlyMap<number, GPUBindGroup>,
  [x, y, z]: readonly number[],
): void {
  const pass = encoder.beginComputePass();
  pass.setPipeline(pipeline);
  for (const [index, group] of groups) pass.setBindGroup(index, group);
  pass.dispatchWorkgroups(x, y, z);
  pass.end();
}

/** `shape` counts blocks of `blockBytes`. `upload` gives a storage binding with these words. */
export function restride(
  { device, encoder }: { device: GPUDevice; encoder: GPUCommandEncoder },
  { shape, blockBytes }: { shape: readonly number[]; blockBytes: number },
  src: Strided,
  dst: Strided,
  upload: (words: Uint32Array) => GPUBufferBinding,
): void {
  const unit = [4, 2].find((bytes) => [blockBytes, src.start, dst.start].every((each) => each % bytes === 0)) ?? 1;
  const outer = shape.map((size, axis) => [size, src.steps[axis], dst.steps[axis]]);
  const axes = [[blockBytes / unit, unit, unit], ...outer.reverse()];
  const units = axes.reduce((count, [size]) => count * size, 1);
  if (units === 0) return;
  const copy = upload(Uint32Array.of(units, 2 ** (8 * unit) - 1, src.start, dst.start, axes.length, ...axes.flat()));
  const pipeline = pipelineOn(device);
  const entries = [copy, src.binding, dst.binding].map((resource, binding) => ({ binding, resource }));
  const group = device.createBindGroup({ layout: pipeline.getBindGroupLayout(0), entries });
  const workgroups = Math.ceil(units / WORKGROUP_SIZE);
  const down = Math.ceil(workgroups / MAX_WORKGROUPS);
  dispatch(encoder, pipeline, new Map([[0, group]]), [Math.ceil(workgroups / down), down]);
}
