// RMS norms as a shader author writes them: a right one, and each with one barrier or subgroup size wrong.

const HEAD = `
struct Sizes { cols: u32, eps: f32 }
@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read> weight: array<f32>;
@group(0) @binding(2) var<storage, read_write> y: array<f32>;
@group(0) @binding(3) var<uniform> p: Sizes;
var<workgroup> partial: array<f32, 64>;
`;

/** A tree over workgroup memory, which is then used again to hand out the scale. */
export const TREE = `${HEAD}
@compute @workgroup_size(64)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) lane: u32) {
  let start = group.x * p.cols;
  var sum = 0.0;
  for (var i = lane; i < p.cols; i += 64) { sum += x[start + i] * x[start + i]; }
  partial[lane] = sum;
  workgroupBarrier(); // stored
  for (var step = 32u; step > 0; step /= 2) {
    if (lane < step) { partial[lane] += partial[lane + step]; }
    workgroupBarrier(); // halved
  }
  let total = partial[0];
  workgroupBarrier(); // read
  partial[lane] = inverseSqrt(total / f32(p.cols) + p.eps);
  for (var i = lane; i < p.cols; i += 64) { y[start + i] = x[start + i] * partial[lane] * weight[i]; }
}`;

/** Each subgroup sums its share, and every invocation then adds up the shares. */
export const SUBGROUPS = `enable subgroups;${HEAD}
@compute @workgroup_size(64)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) lane: u32, @builtin(subgroup_size) width: u32) {
  let start = group.x * p.cols;
  var sum = 0.0;
  for (var i = lane; i < p.cols; i += 64) { sum += x[start + i] * x[start + i]; }
  let share = subgroupAdd(sum);
  if (lane % width == 0) { partial[lane / width] = share; }
  workgroupBarrier();
  var total = 0.0;
  for (var i = 0u; i * width < 64; i++) { total += partial[i]; }
  let scale = inverseSqrt(total / f32(p.cols) + p.eps);
  for (var i = lane; i < p.cols; i += 64) { y[start + i] = x[start + i] * scale * weight[i]; }
}`;

export const RACY = {
  'after the store': TREE.replace('workgroupBarrier(); // stored', ''),
  'in the tree': TREE.replace('workgroupBarrier(); // halved', ''),
  'before reuse': TREE.replace('workgroupBarrier(); // read', ''),
  'storage barrier': TREE.replace('workgroupBarrier(); // stored', 'storageBarrier();'),
};

export const ASSUMES_32 = SUBGROUPS.replace('let start', 'let size = 32u;\n  let start').replaceAll(
  /width(?!:)/g,
  'size',
);

/** The source of a module named `mine`, with a kernel for each shader. `setup` runs first, and `keys` are added. */
export function rmsNormModule(shaders: Readonly<Record<string, string>>, setup = '', keys = ''): string {
  return `
const shaders = ${JSON.stringify(shaders)};
const pipelines = {};
const kernel = (name) => ({
  name,
  params: { has_weight: [true], weight_offset: [0] },
  supports: ({ rows }) => rows <= 65535 || 'too many rows',
  run({ x, weight, y }, { rows, cols, eps }, { device, encoder }) {
    const buffer = device.createBuffer({ size: 8, usage: GPUBufferUsage.UNIFORM, mappedAtCreation: true });
    const sizes = new DataView(buffer.getMappedRange());
    sizes.setUint32(0, cols, true);
    sizes.setFloat32(4, eps, true);
    buffer.unmap();
    const entries = [x, weight, y, { buffer }].map((resource, binding) => ({ binding, resource }));
    const pass = encoder.beginComputePass();
    pass.setPipeline(pipelines[name]);
    pass.setBindGroup(0, device.createBindGroup({ layout: pipelines[name].getBindGroupLayout(0), entries }));
    pass.dispatchWorkgroups(rows);
    pass.end();
  },
});
export default {
  name: 'mine',
  kind: 'webgpu',
  setup({ adapter, device }) {
    ${setup};
    for (const [name, code] of Object.entries(shaders)) {
      pipelines[name] = device.createComputePipeline({ layout: 'auto', compute: { module: device.createShaderModule({ code }) } });
    }
  },
  ops: { rms_norm: Object.keys(shaders).map(kernel) },
  ${keys}
};`;
}
