import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { ONLINE, ROOT, runForReport, runProgram, tempFolder } from './support/cli.ts';

const FULL = process.env.OPDIFF_FULL === '1';
const SIZE = FULL ? [] : ['--level', 'quick', '--cases', '0'];

function runExample(file: string, args: string[]) {
  return runForReport(['run', ...args, '--backend', `examples/${file}`, '--require']);
}

test.each([
  ['host/kernels.ts', ['matvec', 'softmax']],
  ['wgsl/kernels.ts', ['softmax']],
])('examples/%s passes', async (file, ops) => {
  const { status, stdout, report } = await runExample(file, [...ops, ...SIZE]);
  expect(report.summary, stdout).toMatchObject({ fail: 0, error: 0, skip: 0 });
  expect(status).toBe(0);
});

test.each([
  ['host/buggy.ts', 'matvec', /last partial block/],
  ['wgsl/buggy.ts', 'softmax', /max/],
])('the bug of examples/%s is one finding, with its cause', async (file, op, cause) => {
  const { status, report } = await runExample(file, [op, ...SIZE]);
  expect(report.findings).toMatchObject([{ name: op, status: 'fail', diagnosis: expect.stringMatching(cause) }]);
  expect(status).toBe(1);
});

async function install(folder: string): Promise<void> {
  const cwd = join(ROOT, 'examples', folder);
  // npm ls fails where a package is absent or of another version.
  if ((await runProgram('npm', ['ls'], { cwd })).status === 0) return;
  const { status, stderr } = await runProgram('npm', ['ci', '--ignore-scripts', '--no-audit', '--no-fund'], {
    cwd,
    env: ONLINE,
  });
  expect(status, stderr).toBe(0);
}

test.each([
  ['tensorflow/wasm.ts', ['matmul', 'softmax', 'argmax', ...SIZE, ...(FULL ? [] : ['--shard', '1/3'])]],
  ['tensorflow/cpu.ts', ['--case', 'matmul', '--case', 'top_k']],
  ['tensorflow/webgl.ts', ['--browser', '--case', 'matmul', '--case', 'top_k']],
  ['onnxruntime/wasm.ts', ['--case', 'attention', '--case', 'rope', '--case', 'gated_delta_rule']],
])("the library's own kernels pass in examples/%s", async (file, args) => {
  await install(dirname(file));
  const { status, stdout, report } = await runExample(file, args);
  expect(report.summary, stdout).toMatchObject({ fail: 0, error: 0, skip: 0 });
  expect(status).toBe(0);
});

test("the checking adapter runs TensorFlow.js's WebGPU shaders, and finds a race only once their barriers are gone", async () => {
  await install('tensorflow');
  const cases = ['softmax:rows=2,cols=130', 'matmul:tokens=17,rows=33,cols=70'].flatMap((id) => ['--case', id]);
  const { stdout, report } = await runExample('tensorflow/webgpu.ts', cases);
  const watched = { status: 'pass', sanitized: [expect.any(Number)] };
  expect(report.results, stdout).toMatchObject([watched, watched]);

  const cwd = tempFolder({
    'racy.mjs': `import library from ${JSON.stringify(join(ROOT, 'examples/tensorflow/webgpu.ts'))};
      function setup(context) {
        const create = context.device.createShaderModule.bind(context.device);
        context.device.createShaderModule = ({ code }) => create({ code: code.replaceAll('workgroupBarrier();', '') });
        return library.setup(context);
      }
      export default { ...library, setup };`,
  });
  const racy = await runForReport(['run', '--backend', './racy.mjs', ...cases], { cwd });
  const raced = { status: 'fail', reason: expect.stringMatching(/^race on \w+.* in workgroup memory/) };
  expect(racy.report.results, racy.stdout).toMatchObject([raced, raced]);
});

test("the NaN that ONNX Runtime's Attention takes from unused cache rows is found, and shows without opdiff", async () => {
  await install('onnxruntime');
  const { report } = await runExample('onnxruntime/wasm.ts', [
    '--case',
    'attention:tokens=1,heads=1,kv_heads=1,head_dim=8,capacity=2,cache_len=0,poison=nan',
  ]);
  expect(report.results).toMatchObject([
    { kernel: 'GroupQueryAttention', status: 'pass' },
    { kernel: 'Attention', status: 'fail', diagnosis: expect.stringMatching(/weight of 0/) },
  ]);
  const { stdout } = await runProgram('node', ['examples/onnxruntime/repro-attention-padding.mjs'], { cwd: ROOT });
  expect(stdout).toContain('padding NaN: in the key gives 5, in the value gives NaN');
});
