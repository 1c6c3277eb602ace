import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { compare, failedNames } from './model/support.ts';
import { runForReport, runProgram, tempFolder } from './support/cli.ts';
import { goldenPath, hasGolden } from './support/golden.ts';
import { findPython, hasLlamaCpp } from './support/toolchains.ts';

const python = findPython();

describe.runIf(python && hasLlamaCpp())('examples/ggml', () => {
  test('both findings fail beside cases that pass, and show without opdiff', async () => {
    const flat = 'attention:tokens=1,heads=1,head_dim=1,cache_len=330,input=flat,cache_type=';
    const cancelling = 'matvec:rows=1,cols=64,input=cancelling,w_type=';
    const cases = [`${cancelling}q4_0`, `${cancelling}q4_1`, `${flat}f32`, `${flat}f16`].flatMap((id) => [
      '--case',
      id,
    ]);
    const { report } = await runForReport(['run', '--backend', `exec:${python} examples/ggml/backend.py`, ...cases]);
    expect(report.results.map(({ status }) => status)).toEqual(['pass', 'fail', 'pass', 'fail']);
    const { stdout } = await runProgram(python, ['examples/ggml/repro.py']);
    expect(stdout).toContain('4096 keys: an f16 cache gives 0.5, f32 1');
    expect(stdout).toMatch(/q4_1: activations of 2040 give -?\d+, of 2050 nan/);
  });

  test.runIf(hasGolden)("of llama.cpp's own stages, only the one that is 2% off fails", async () => {
    const [model, stages] = [goldenPath('gguf/qwen3/model.gguf'), join(tempFolder(), 'stages.safetensors')];
    const options = ['--tokens', '5,17,300', '--spoil', 'layers.1.ffn'];
    const { status, stderr } = await runProgram(python, ['examples/ggml/dump_stages.py', model, stages, ...options]);
    expect(status, stderr).toBe(0);
    const report = await compare({ model, compare: stages, precision: 'llama.cpp' });
    expect(failedNames(report)).toEqual(['layers.1.ffn']);
    expect(report.summary.pass).toBe(39);
  });
});
