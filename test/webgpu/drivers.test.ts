import { join } from 'node:path';
import { lavapipeManifests } from '@opdiff/backends/webgpu/drivers';
import { expect, test } from 'vitest';
import { runCli, tempFolder } from '../support/cli.ts';
import { printed } from '../support/modules.ts';

/** Takes its device at its top level, and copies with it alone. */
function earlyModule(features: readonly string[]): string {
  return `
    const usage = GPUBufferUsage.STORAGE;
    const device = await (await navigator.gpu.requestAdapter()).requestDevice();
    export default {
      name: 'early', kind: 'webgpu', features: ${JSON.stringify(features)},
      ops: {
        cast({ x, y }) {
          const encoder = device.createCommandEncoder();
          if (x.buffer.usage & usage) encoder.copyBufferToBuffer(x.buffer, x.offset, y.buffer, y.offset, x.size);
          device.queue.submit([encoder.finish()]);
        },
      },
    };`;
}

function runEarly(features: readonly string[], env = {}) {
  const cwd = tempFolder({ 'early.js': earlyModule(features) });
  const args = ['run', '--require', '--backend', './early.js', '--case', 'cast:count=5,from_type=f32,to_type=f32'];
  return runCli(args, { cwd, env });
}

test('a module may take its device while it is imported, and no driver prints anything', async () => {
  expect(await runEarly([])).toMatchObject({ status: 0, stderr: '' });
});

test('such a module still gets an adapter with its features', async ({ skip }) => {
  if (lavapipeManifests().length === 0) skip('no lavapipe: install mesa-lavapipe from conda-forge');
  expect(await runEarly(['shader-f16'])).toMatchObject({ status: 0, stderr: '' });
});

test('a feature that no adapter has makes the backend absent', async () => {
  const outcome = await runEarly(['no-such-feature']);
  expect(outcome.status).toBe(3);
  expect(printed(outcome)).toMatch(/no WebGPU adapter has no-such-feature/);
});

test.runIf(process.platform === 'linux').each(['VK_ICD_FILENAMES', 'VK_DRIVER_FILES'])(
  '%s is never overridden',
  async (variable) => {
    const env = {
      VK_ICD_FILENAMES: undefined,
      VK_DRIVER_FILES: undefined,
      [variable]: join(tempFolder(), 'none.json'),
    };
    const outcome = await runCli(['run', 'cast', '--require', '--backend', 'webgpu'], { env });
    expect(outcome).toMatchObject({ status: 3, stderr: expect.not.stringContaining('Warning') });
    expect(printed(outcome)).toContain(variable);
  },
);

test('a repeat command gets the same adapter, with its subgroup size, from another environment', async ({ skip }) => {
  const [manifest] = lavapipeManifests();
  if (manifest === undefined) skip('no lavapipe: install mesa-lavapipe from conda-forge');
  const cwd = tempFolder({
    'idle.js': `export default { kind: 'webgpu', ops: { cast() { throw new Error('no'); } } };`,
  });
  const args = ['run', '--no-sanitize', '--backend', './idle.js', '--case', 'cast:count=1'];
  const first = await runCli(args, { cwd, env: { VK_DRIVER_FILES: manifest, LP_NATIVE_VECTOR_WIDTH: '512' } });
  const [adapter] = first.stdout.split('\n');
  expect(adapter).toMatch(/llvmpipe.*subgroup size 16$/);
  const [, repeat] = /repeat +opdiff (.*)/.exec(first.stdout);
  const again = await runCli([...repeat.replaceAll("'", '').split(' '), '--no-sanitize'], { cwd });
  expect(again.stdout.split('\n')[0]).toBe(adapter);
});
