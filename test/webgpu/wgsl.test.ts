import { join } from 'node:path';
import { run, type WgslKernel, wgsl } from 'opdiff';
import { expect, test } from 'vitest';
import { tempFolder } from '../support/cli.ts';

const storage = (binding: number, name: string, access = 'read', type = 'f32') =>
  `@group(0) @binding(${binding}) var<storage, ${access}> ${name}: array<${type}>;`;
const main = (body: string) => `@compute @workgroup_size(1) fn main(@builtin(workgroup_id) id: vec3u) { ${body} }`;
const SIZES = 'struct Sizes { rows: u32, cols: u32 } @group(1) @binding(0) var<uniform> p: Sizes;';
const MATVEC = 'matvec:rows=3,cols=5';
const byRow = { dispatch: ({ rows }) => rows };

/** `term` is one product of row `id.x`. */
function matvec(
  term = 'w[id.x * p.cols + c] * x[c]',
  more = '',
  variables = storage(0, 'w') + storage(1, 'x'),
): string {
  const body = `var sum = 0.0; for (var c = 0u; c < p.cols; c++) { sum += ${term}; } y[id.x] = sum; ${more}`;
  return `${SIZES} ${variables} ${storage(2, 'y', 'read_write')} ${main(body)}`;
}

/** For each kernel, `pass` or why not. */
async function verdicts(id: string, ...kernels: WgslKernel[]): Promise<string[]> {
  const named = kernels.map((kernel, index) => ({ ...kernel, name: `k${index}` }));
  const backend = { kind: 'webgpu', ops: { [id.split(':')[0]]: named } };
  const { results } = await run({ backends: [backend], cases: [id] });
  return results.filter((result) => result.case.startsWith(id)).map(({ reason }) => reason ?? 'pass');
}

test('names are matched or bound, and a shader may come from a file or a preprocessor', async () => {
  const file = join(tempFolder({ 'a.wgsl': matvec() }), 'a.wgsl');
  const renamed = matvec(
    'm[id.x * p.cols + c] * v[c] + z[0]',
    '',
    storage(0, 'm') + storage(1, 'v') + storage(3, 'z') + storage(4, 'idle'),
  );
  const overridden = `@id(7) override ONE: f32; override cols: u32; ${matvec('ONE * w[id.x * cols + c] * x[c]')}`;
  const preprocess = (source: string, { cols }) => source.replace('GONE', '').replace('COLS', `${cols}u`);
  expect(
    await verdicts(
      MATVEC,
      wgsl(file, byRow),
      wgsl(renamed, { ...byRow, bind: { m: 'w', v: 'x', z: null } }),
      wgsl(overridden, { ...byRow, constants: { ONE: 1 } }),
      wgsl(`GONE ${matvec('w[id.x * COLS + c] * x[c]')}`, { ...byRow, preprocess, bind: { GONE: 'x' } }),
    ),
  ).toEqual(Array(4).fill('pass'));
});

test('an output may be quant blocks, which are judged by their codes and guarded', async () => {
  const quantizer = (toCode: string, more = '') => {
    const body = `for (var block = 0u; block < p.rows * p.cols / 32; block++) {
      var d = 0.0;
      for (var i = 0u; i < 32; i++) { d = max(d, abs(x[32 * block + i]) / 127); }
      y[34 * block / 4] = insertBits(y[34 * block / 4], pack2x16float(vec2f(d)), 16 * (block % 2), 16);
      for (var i = 0u; i < 32; i++) {
        let at = 34 * block + 2 + i;
        y[at / 4] = insertBits(y[at / 4], u32(i32(${toCode}(x[32 * block + i] / d))), 8 * (at % 4), 8);
      }
    } ${more}`;
    const code = `${SIZES} ${storage(0, 'x')} ${storage(1, 'y', 'read_write', 'u32')} ${main(body)}`;
    return wgsl(code, { dispatch: () => 1, accepts: { to_type: ['q8_0'] } });
  };
  const kernels = [quantizer('round'), quantizer('trunc'), quantizer('round', 'y[26] = 0;')];
  expect(await verdicts('quantize:rows=1,cols=96,to_type=q8_0', ...kernels)).toEqual([
    'pass',
    expect.stringMatching(/\(-?\d+ and -?\d+ times the block's scale/),
    expect.stringMatching(/past the end of y|out of bounds/),
  ]);
});

test('an operand that the case leaves out is filled, and entry points run in order', async () => {
  const code = `struct P { cols: u32, eps: f32, has_weight: u32 } @group(0) @binding(9) var<uniform> p: P;
    ${storage(0, 'x')} ${storage(1, 'weight')} ${storage(2, 'y', 'read_write')} ${storage(3, 'sum', 'read_write')}
    @compute @workgroup_size(1) fn total() { for (var c = 0u; c < p.cols; c++) { sum[0] += x[c] * x[c]; } }
    ${main('y[id.x] = x[id.x] / sqrt(sum[0] / f32(p.cols) + p.eps) * select(1.0, weight[min(id.x, arrayLength(&weight) - 1)], p.has_weight == 1);')}`;
  const kernel = wgsl(code, { bind: { sum: new Float32Array(1) }, dispatch: ({ cols }) => ({ total: 1, main: cols }) });
  expect(await verdicts('rms_norm:rows=1,cols=5,has_weight=false', kernel)).toEqual(['pass']);
});

test("uniforms lie where the device's own compiler reads them", async () => {
  const struct = `struct Inner { a: f32, rows: u32 }
    struct U { @size(12) k: i32, v: vec3f, cols: u32, @align(32) inner: Inner, m: mat2x3f, list: array<vec4u, 2>, pad0: u32 }
    @group(0) @binding(3) var<uniform> u: U; @group(0) @binding(4) var<uniform> lone: vec2f;`;
  const read =
    'u.k == -2 && u.v.z == 3 && u.cols == 5 && u.inner.a == 0.5 && u.inner.rows == 3 && u.m[1].x == 4 && u.list[1].y == 5 && lone.y == 8';
  const code = struct + matvec(`select(0.0, w[id.x * p.cols + c] * x[c], ${read})`);
  const uniforms = {
    k: -2,
    v: [1, 2, 3],
    inner: { a: 0.5 },
    m: [
      [1, 2, 3],
      [4, 5, 6],
    ],
    list: [0, 0, 0, 0, 0, 'cols'],
    lone: [7, 8],
  };
  expect(await verdicts(MATVEC, wgsl(code, { ...byRow, uniforms }))).toEqual(['pass']);
});

test('operands in another order of axes, or in one buffer, are judged as any others', async () => {
  const transposed = wgsl(matvec('w[c * p.rows + id.x] * x[c]'), {
    ...byRow,
    bind: { w: { operand: 'w', axes: ['cols', 'rows'] } },
  });
  const halves = wgsl(
    matvec(
      'unpack2x16float(w[(c * p.rows + id.x) / 2])[(c * p.rows + id.x) % 2] * x[c]',
      '',
      storage(0, 'w', 'read', 'u32') + storage(1, 'x'),
    ),
    {
      ...byRow,
      accepts: { w_type: ['f16'] },
      bind: { w: { operand: 'w', axes: [1, 0] } },
    },
  );
  expect(await verdicts(MATVEC, transposed)).toEqual(['pass']);
  expect(await verdicts(`${MATVEC},w_type=f16`, halves)).toEqual(['pass']);

  // The one buffer holds x and then y, both by column.
  const softmax = (more: string) =>
    wgsl(
      `${SIZES} @group(1) @binding(1) var<uniform> out: u32; ${storage(0, 'all', 'read_write')} ${main(`
        var sum = 0.0;
        for (var c = 0u; c < p.cols; c++) { sum += exp(all[c * p.rows + id.x]); }
        for (var c = 0u; c < p.cols; c++) { all[out + c * p.rows + id.x] = exp(all[c * p.rows + id.x]) / sum; }
        if (id.x == 0) { ${more} }`)}`,
      {
        ...byRow,
        bind: { all: ['x', 'y'].map((operand) => ({ operand, axes: [1, 0] })) },
        uniforms: (_, { offsets }) => ({ out: offsets.y }),
      },
    );
  const [right, input] = await verdicts('softmax:rows=2,cols=3', softmax(''), softmax('all[2] = 9;'));
  expect(right).toBe('pass');
  expect(input).toContain('changed the input x[0, 1]');
});

test('a write past the end of a moved output reaches the guard band', async () => {
  const code = matvec(undefined, 'if (id.x + 1 == p.rows) { y[p.rows] = sum; }');
  const kernel = wgsl(code, { ...byRow, bind: { y: ['y'] } });
  expect(await verdicts(MATVEC, kernel)).toEqual([expect.stringContaining('wrote past the end of y: element 3')]);
});

test('operands can be joined along an axis', async () => {
  // Each row of the buffer is a row of x, and then that row of y.
  const code = `${SIZES} ${storage(0, 'xy', 'read_write')} ${main(`
    let at = 2 * id.x * p.cols;
    var sum = 0.0;
    for (var c = 0u; c < p.cols; c++) { sum += exp(xy[at + c]); }
    for (var c = 0u; c < p.cols; c++) { xy[at + p.cols + c] = exp(xy[at + c]) / sum; }`)}`;
  const kernel = wgsl(code, { ...byRow, bind: { xy: { concat: ['x', 'y'], axis: -1 } } });
  expect(await verdicts('softmax:rows=2,cols=3', kernel)).toEqual(['pass']);
});

test.each([
  [{ bind: { ww: 'w' } }, /unknown variable "ww" in bind of wgsl\(\) for matvec.* Did you mean "w"/],
  [{ bind: { w: 'xx' } }, /unknown operand "xx".* Did you mean "x"/],
  [{ bind: { w: { operand: 'w', axes: ['col', 'rows'] } } }, /unknown axis of w "col".* Did you mean "cols"/],
  [{ uniforms: { colz: 1 } }, /unknown field "colz".* Did you mean "cols"/],
  [{ uniforms: { cols: 0.5 } }, /uniforms\.cols .* must be a whole number/],
  [{ constants: { SIZ: 1 } }, /unknown override "SIZ".* Did you mean "SIZE"/],
  [{ entryPoint: 'mian' }, /unknown entry point "mian".* Did you mean "main"/],
  [{ preprocess: (code) => code.replaceAll('cols', 'colz') }, /the uniform "colz".* Did you mean "cols"/],
  [{ preprocess: (code) => code.replace(/\bw\b/g, 'ww') }, /the variable "ww".* Did you mean "w"/],
])('a wrong name or value is an error: %j', async (options, message) => {
  const kernel = wgsl(`override SIZE = 1; ${matvec()}`, { ...byRow, ...options });
  await expect(verdicts(MATVEC, kernel)).rejects.toThrow(message);
});

test("a shader that does not compile fails with the device's message", async () => {
  expect(await verdicts(MATVEC, wgsl(matvec('1 +'), byRow), wgsl(matvec('nope'), byRow))).toEqual([
    expect.stringMatching(/:1:\d+ error/),
    expect.stringContaining("unresolved value 'nope'"),
  ]);
  expect(() => wgsl(matvec(), { ...byRow, uniform: {} } as never)).toThrow(/Did you mean "uniforms"/);
});
