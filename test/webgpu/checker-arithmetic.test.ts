// The checker's arithmetic beside Dawn's, on random expressions of inputs that no compiler can fold.
import { Watch } from '@opdiff/backends/checker/run/watch';
import { compileShader } from '@opdiff/backends/checker/wgsl/compile';
import { connect } from '@opdiff/backends/webgpu/connection';
import { openDawn } from '@opdiff/backends/webgpu/dawn';
import { lavapipeManifests } from '@opdiff/backends/webgpu/drivers';
import fc from 'fast-check';
import { expect, onTestFinished, test } from 'vitest';

const ROUNDS = process.env.OPDIFF_FULL === '1' ? 40 : 1;
const LANES = 64;
const TYPES = { u: 'u32', i: 'i32', f: 'f32', b: 'bool', U: 'vec4u', I: 'vec4i', F: 'vec4f', B: 'vec4<bool>' };

/** In the code of a form, $u is an expression of type u and #u names that type. Capitals are vectors. */
const forms = (type, list) => list.split(/;\s+/).map((code) => ({ type, code }));
const calls = (names, args) => names.replace(/\w+/g, `$&(${args});`).slice(0, -1);
const between = (signs, hole) => signs.replace(/\S+/g, (sign) => `(${hole} ${sign} ${hole});`).slice(0, -1);
const withVectors = (list) => [
  ...list,
  ...list.map(({ type, code }) => ({
    type: type.toUpperCase(),
    code: code.replace(/[$#]\w/g, (hole) => hole.toUpperCase()),
  })),
];

const ofIntegers = (t) => [
  ...forms(t, between('+ - * / & | ^', `$${t}`)),
  ...forms(
    t,
    calls(
      'abs countOneBits countLeadingZeros countTrailingZeros firstLeadingBit firstTrailingBit reverseBits',
      `$${t}`,
    ),
  ),
  ...forms(t, calls('min max', `$${t}, $${t}`)),
  ...forms(
    t,
    `($${t} % $${t}); (~$${t}); ($${t} << $u); ($${t} >> $u); select($${t}, $${t}, $b); clamp($${t}, #${t}(3), #${t}(900))`,
  ),
  ...forms(t, `#${t}($u); #${t}($i); #${t}($f); #${t}($b); bitcast<#${t}>($f + 300); ($${t} * 3 + 0x7fffffff)`),
  ...forms(t, `extractBits($${t}, u.x % 40, u.y % 40); insertBits($${t}, $${t}, u.z % 40, u.w % 40)`),
];

/** The floats are quarters up to 4, so none of these rounds. */
const EXACT = [
  ...withVectors([
    ...ofIntegers('u'),
    ...ofIntegers('i'),
    ...forms('i', '(-$i); sign($i); frexp($f + 300).exp'),
    ...forms('f', `${between('+ - *', '$f')}; ${calls('abs floor ceil round trunc fract sign saturate', '$f')}`),
    ...forms(
      'f',
      `${calls('min max step', '$f, $f')}; (-$f); select($f, $f, $b); #f($i >> #u(28)); #f($b); (2 - $f * 0.5)`,
    ),
    ...forms('f', 'modf($f).fract; modf($f).whole; ldexp($f, $i & #i(1))'),
    ...['u', 'i', 'f'].flatMap((t) => forms('b', `${between('< <= > >= == !=', `$${t}`)}; #b($${t})`)),
    ...forms('b', `${between('& | !=', '$b')}; (!$b)`),
  ]),
  ...forms('b', `${between('&& ||', '$b')}; all($B); any($B)`),
  ...forms('u', `dot($U, $U); ($U)[$u % 4]; dot4U8Packed($u, $u); ${calls('pack4xU8 pack4xU8Clamp', '$U')}`),
  ...forms('u', `${calls('pack4xI8 pack4xI8Clamp', '$I')}; pack2x16float(f.zx + 5); array($u, 7, $u)[$u % 3]`),
  ...forms(
    'u',
    `${calls('pack4x8unorm pack4x8snorm', 'f * 0.7')}; ${calls('pack2x16unorm pack2x16snorm', 'f.xy * 0.7')}`,
  ),
  // With no parentheses, the parser decides.
  ...forms(
    'b',
    '($b && $u % 2 == 0); ($b || $i * 2 - $i < $i + $i / 3 || $b); ($u + $u * 3 > $u && $u >> 3 != $u - 1)',
  ),
  ...forms('i', '($i - $i * $i / 5 + $i % 7 - $i); ($i ^ $i ^ -$i)'),
  ...forms('i', 'dot($I, $I); ($I).z; dot4I8Packed($u, $u)'),
  ...forms('U', 'unpack4xU8($u); ($U).wzxx; vec4($u, ($U).yz, 1); ($u - $U)'),
  ...forms('I', 'unpack4xI8($u); vec4i($i)'),
];

const APPROXIMATE = [
  ...withVectors([
    ...forms(
      'f',
      `${calls('exp exp2 sin cos tanh sinh cosh atan asinh degrees radians quantizeToF16', 'clamp($f, #f(-3), #f(3))')}`,
    ),
    ...forms(
      'f',
      `${calls('sqrt inverseSqrt log log2 acosh', 'abs($f) + 1.5')}; ${calls('asin acos atanh tan', 'fract($f) * 0.9')}`,
    ),
    ...forms(
      'f',
      `${calls('fma mix', '$f, $f, $f')}; pow(abs($f) + 1, fract($f)); atan2($f + 0.03, abs($f) + 1); smoothstep(#f(-1), #f(2), $f)`,
    ),
    ...forms('f', '($f / (abs($f) + 1)); ($f % 2); #f($u); #f($i); frexp($f + 300).fract'),
  ]),
  ...forms('f', 'dot($F, $F); length($F); distance($F, $F); determinant(mat3x3f(f.xyz, f.wzx, ($F).yxw))'),
  ...forms(
    'F',
    `${calls('unpack4x8unorm unpack4x8snorm', '$u')}; normalize(abs($F) + 1); reflect($F, f); refract($F, f, 0.5); faceForward($F, f, f.wyzx)`,
  ),
  ...forms(
    'F',
    'vec4(unpack2x16unorm($u), unpack2x16snorm($u)); unpack2x16float(($u & 0xbfffbfff) | 0x20002000).xyyx; cross(f.xyz, ($F).xyz).xyzz',
  ),
  ...forms(
    'F',
    '(mat2x4f(f, $F) * f.zx); (f * mat3x4f($F, f, f.wzyx)).xyzz; (transpose(mat2x4f($F, f)) * mat3x4f(f, f.yxwz, $F))[2].xyyx',
  ),
  ...forms('F', '(mat2x4f(f, $F) * $f - mat2x4f(f, f))[$u % 2]'),
];

const IN_F16 = [
  ...forms('f', 'f32(f16($f) * 3.1h + f16(f.x)); f32(sqrt(abs(f16($f)))); f32(dot(vec4h(f), vec4h(0.5)))'),
  ...forms('u', 'bitcast<u32>(vec2h(f.xy) + 5); u32(f16(f.x) * 8)'),
  ...forms('F', 'vec4f(bitcast<vec4h>((u.xy & vec2(0xbfffbfff)) | vec2(0x20002000)))'),
];

function filled(code, depth) {
  const holes = code.match(/\$\w/g) ?? [];
  return fc
    .tuple(...holes.map(([, type]) => expression(type, depth)))
    .map((parts) => code.replace(/\$\w/g, () => parts.shift()));
}

function expression(type, depth) {
  const swizzles = type === type.toUpperCase() ? ['xyzw', 'wzxy', 'yxwz'] : [...'xyzw'];
  if (depth === 0) return fc.constantFrom(...swizzles.map((swizzle) => `${type.toLowerCase()}.${swizzle}`));
  return fc.constantFrom(...EXACT.filter((form) => form.type === type)).chain(({ code }) => filled(code, depth - 1));
}

function shaderOf(rows, features) {
  const stores = rows.map(({ type, code }, row) => {
    const value = code.replace(/#(\w)/g, (_, name) => TYPES[name]);
    const bits = 'fF'.includes(type) ? `bitcast<vec4u>(vec4f(${value}))` : `vec4u(vec4(${value}))`;
    return `out[${row * LANES} + lane] = ${bits};`;
  });
  return `${features.length > 0 ? 'enable f16;' : ''}
    @group(0) @binding(0) var<storage> input: array<vec4u>;
    @group(0) @binding(1) var<storage, read_write> out: array<vec4u>;
    @compute @workgroup_size(${LANES}) fn main(@builtin(local_invocation_index) lane: u32) {
      let u = input[2 * lane];
      let i = vec4i(input[2 * lane + 1]);
      let f = vec4f((u ^ vec4u(i).wzyx) % 33) / 4 - 4;
      let b = f.zwxy > vec4f();
      ${stores.join('\n')}
    }`;
}

async function onDawn({ device, errors }, code, input, size) {
  const { STORAGE, COPY_SRC, COPY_DST, MAP_READ } = GPUBufferUsage;
  const buffers = [input.byteLength, size].map((size) =>
    device.createBuffer({ size, usage: STORAGE | COPY_SRC | COPY_DST }),
  );
  const staging = device.createBuffer({ size, usage: MAP_READ | COPY_DST });
  device.queue.writeBuffer(buffers[0], 0, input);
  const pipeline = device.createComputePipeline({
    layout: 'auto',
    compute: { module: device.createShaderModule({ code }) },
  });
  const entries = buffers.map((buffer, binding) => ({ binding, resource: { buffer } }));
  const encoder = device.createCommandEncoder();
  const pass = encoder.beginComputePass();
  pass.setPipeline(pipeline);
  pass.setBindGroup(0, device.createBindGroup({ layout: pipeline.getBindGroupLayout(0), entries }));
  pass.dispatchWorkgroups(1);
  pass.end();
  encoder.copyBufferToBuffer(buffers[1], 0, staging, 0, size);
  device.queue.submit([encoder.finish()]);
  await staging.mapAsync(GPUMapMode.READ);
  errors.check();
  return staging.getMappedRange().slice(0);
}

const WORD = fc.oneof(
  fc.constantFrom(0, 1, -1, 2 ** 31, 2 ** 31 - 1, 31, 32),
  fc.noBias(fc.integer()),
  fc.integer({ min: -9, max: 9 }),
);

test.for([
  { name: 'exact functions', list: EXACT, tolerance: 0, features: [] },
  // SwiftShader's inverse trigonometry is this loose, which WGSL allows.
  { name: 'approximate functions', list: APPROXIMATE, tolerance: 2e-3, features: [] },
  { name: 'f16', list: IN_F16, tolerance: 4e-3, features: ['shader-f16'] },
])('$name agree with Dawn', async ({ list, tolerance, features }, { skip }) => {
  if (features.length > 0 && lavapipeManifests().length === 0)
    skip('no lavapipe: install mesa-lavapipe from conda-forge');
  const connection = await connect(await openDawn(features));
  onTestFinished(() => connection.device.destroy());
  for (let seed = 0; seed < ROUNDS; seed++) {
    const rows = list.map(({ type, code }, row) => ({
      type,
      code: fc.sample(fc.noBias(filled(code, 1 - (seed % 2))), { seed: 1000 * seed + row, numRuns: 1 })[0],
    }));
    const input = Uint32Array.from(fc.sample(WORD, { seed, numRuns: 8 * LANES }));
    const [code, ours] = [shaderOf(rows, features), new ArrayBuffer(16 * LANES * rows.length)];
    compileShader(code).dispatch(
      [1],
      [new Uint8Array(input.buffer), new Uint8Array(ours)],
      new Watch({ subgroupSize: 4 }),
    );
    const theirs = await onDawn(connection, code, input, ours.byteLength);
    const differing = rows.flatMap(({ type, code }, row) => {
      const Numbers = 'fF'.includes(type) ? Float32Array : Uint32Array;
      const [a, b] = [ours, theirs].map((bytes) => new Numbers(bytes, 16 * LANES * row, 4 * LANES));
      const allowed = (value) => ('fF'.includes(type) ? tolerance * Math.max(1, Math.abs(value)) : 0);
      const at = a.findIndex((value, index) => !(Math.abs(value - b[index]) <= allowed(b[index])));
      return at < 0 ? [] : `${code}: ${a[at]}, but Dawn has ${b[at]}`;
    });
    expect(differing).toEqual([]);
  }
});
