import type { WebGpuKernel, WebGpuModule } from '@opdiff/backends/webgpu/module';

/** WGSL's three ways to narrow. The last needs `shader-f16`. */
export const NARROWINGS = {
  quantize: 'quantizeToF16(v)',
  pack: 'unpack2x16float(pack2x16float(vec2f(v, 0))).x',
  // Mesa folds a plain f32(f16(v)) back to v, so this multiplies in f16, by a 1 that it cannot foresee.
  native: 'f32(f16(v) * f16(min(sizes.count, 1)))',
};

type Sizes = Record<string, number>;

interface Shader {
  /** The last is the output. */
  readonly operands: readonly string[];
  /** The invocations, and `n`, `m` and `r` of the body. */
  sizes(params: Sizes): [count: number, n: number, m: number, r: number];
  /** `h` narrows an operand, and `sum` a step of a sum. */
  readonly body: string;
}

const PRODUCT = `
  var total = 0.0;
  for (var c = 0u; c < n; c++) { total = sum(total + sum(h(w[i % m * n + c]) * h(x[i / m * n + c]))); }
  y[i] = total;`;

const SHADERS: Record<string, Shader> = {
  matvec: { operands: ['w', 'x', 'y'], sizes: (p) => [p.rows, p.cols, p.rows, 0], body: PRODUCT },
  matmul: { operands: ['w', 'x', 'y'], sizes: (p) => [p.tokens * p.rows, p.cols, p.rows, 0], body: PRODUCT },
  silu_mul: {
    operands: ['gate', 'up', 'y'],
    sizes: (p) => [p.count, 0, 0, 0],
    body: 'y[i] = h(h(h(gate[i]) * h(1 / (1 + exp(min(-h(gate[i]), 80))))) * h(up[i]));',
  },
  l2_norm: {
    operands: ['x', 'y'],
    sizes: (p) => [p.rows, p.cols, p.eps_mode === ('inside' as never) ? 1 : 0, p.eps],
    body: `
      var total = 0.0;
      for (var c = i * n; c < i * n + n; c++) { total = sum(total + sum(h(x[c]) * h(x[c]))); }
      let factor = 1 / select(max(sqrt(total), r), sqrt(total + r), m == 1);
      for (var c = i * n; c < i * n + n; c++) { y[c] = h(h(x[c]) * factor); }`,
  },
  softmax: {
    operands: ['x', 'y'],
    sizes: (p) => [p.rows, p.cols, 0, p.scale],
    body: `
      var top = -3e38;
      var total = 0.0;
      for (var c = i * n; c < i * n + n; c++) { y[c] = select(r * h(x[c]), -3e38, x[c] < -3e38); top = max(top, y[c]); }
      for (var c = i * n; c < i * n + n; c++) { y[c] = h(exp(max(y[c] - top, -80))); total = sum(total + y[c]); }
      for (var c = i * n; c < i * n + n; c++) { y[c] = h(y[c] / total); }`,
  },
};

interface Style {
  readonly via: keyof typeof NARROWINGS;
  readonly accumulate: 'f32' | 'f16';
  /** Puts a mistake in the WGSL. */
  edit?(code: string): string;
}

function codeOf({ operands, body }: Shader, { via, accumulate, edit = (code) => code }: Style): string {
  const bindings = operands.map(
    (name, at) =>
      `@group(0) @binding(${at + 1}) var<storage, ${name === 'y' ? 'read_write' : 'read'}> ${name}: array<f32>;`,
  );
  return edit(`${via === 'native' ? 'enable f16;' : ''}
    struct Sizes { count: u32, n: u32, m: u32, r: f32 }
    @group(0) @binding(0) var<uniform> sizes: Sizes;
    ${bindings.join('\n')}
    fn h(v: f32) -> f32 { return ${NARROWINGS[via]}; }
    fn sum(v: f32) -> f32 { return ${accumulate === 'f16' ? 'h(v)' : 'v'}; }
    @compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3u) {
      let i = id.x; let n = sizes.n; let m = sizes.m; let r = sizes.r;
      if (i >= sizes.count) { return; }
      ${body}
    }`);
}

function kernelOf(shader: Shader, style: Style): WebGpuKernel['run'] {
  let pipeline: GPUComputePipeline | undefined;
  let uniform: GPUBuffer | undefined;
  return (operands, params, { device, encoder }) => {
    pipeline ??= device.createComputePipeline({
      layout: 'auto',
      compute: { module: device.createShaderModule({ code: codeOf(shader, style) }) },
    });
    uniform ??= device.createBuffer({ size: 16, usage: GPUBufferUsage.UNIFORM | GPUBufferUsage.COPY_DST });
    const [count, n, m, r] = shader.sizes(params as Sizes);
    device.queue.writeBuffer(uniform, 0, Uint32Array.of(count, n, m));
    device.queue.writeBuffer(uniform, 12, Float32Array.of(r));
    const resources = [{ buffer: uniform }, ...shader.operands.map((name) => operands[name])];
    const entries = resources.map((resource, binding) => ({ binding, resource }));
    const pass = encoder.beginComputePass();
    pass.setPipeline(pipeline);
    pass.setBindGroup(0, device.createBindGroup({ layout: pipeline.getBindGroupLayout(0), entries }));
    pass.dispatchWorkgroups(Math.ceil(count / 64));
    pass.end();
  };
}

/** Kernels that narrow to f16 with WGSL's own conversions, and say so. */
export function f16Module(style: Style): WebGpuModule {
  return {
    name: 'narrow',
    kind: 'webgpu',
    features: style.via === 'native' ? ['shader-f16'] : [],
    precision: { operands: 'f16', accumulate: style.accumulate },
    ops: Object.fromEntries(Object.entries(SHADERS).map(([op, shader]) => [op, kernelOf(shader, style)])),
  };
}
