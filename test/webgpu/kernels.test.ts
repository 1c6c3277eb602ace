import type { WebGpuOptions } from '@opdiff/backends/webgpu/device';
import { lavapipeManifests } from '@opdiff/backends/webgpu/drivers';
import { webgpuBackend } from '@opdiff/backends/webgpu/index';
import { describe, expect, test, vi } from 'vitest';
import { describeGolden } from '../support/golden.ts';
import { GOLDEN_TYPES, goldenQuants } from '../support/golden-quants.ts';
import { PROMPT_CASES, TEAM_CASES } from './gpu-cases.ts';
import { callOf, contents, judge, startDevice, vector } from './support.ts';

async function expectPasses(ids: readonly string[], options?: WebGpuOptions, features?: string[]): Promise<void> {
  const results = await judge({ ...webgpuBackend, features }, ids, options);
  expect(results.filter(({ status }) => status !== 'pass')).toEqual([]);
  expect(results).toHaveLength(ids.length);
}

const FULL = process.env.OPDIFF_FULL === '1';

/** A driver takes a second to compile each. own-races.test.ts judges them all, in both ways, on the checking adapter. */
const half = (ids: string[], turn: number): string[] => ids.filter((_, index) => FULL || index % 2 === turn);

describe.each([
  ['subgroups', 0],
  ['barriers', 1],
] as const)('teams that reduce with %s', (teamwork, turn) => {
  test('give right results', () => expectPasses(half(TEAM_CASES, turn), { teamwork }));
});

test('the tiled kernels for prompts give right results', () =>
  expectPasses(half(PROMPT_CASES, 1), { teamwork: 'barriers' }));

test('a tall packed matrix has a matvec of its own', () =>
  expectPasses(['matvec:rows=8195,cols=96,w_type=q4_0'], { teamwork: 'subgroups' }));

const PRODUCT = 'matmul:tokens=17,rows=9,cols=96';
const NARROW_PRODUCT = `${PRODUCT},w_type=q8_0,act_type=f16`;

// lavapipe takes several seconds to compile it.
test.runIf(FULL)('subgroup matrices give right results', async ({ skip }) => {
  if (lavapipeManifests().length === 0) skip('no lavapipe: install mesa-lavapipe from conda-forge');
  const spies = [];
  const onDevice = (device) => spies.push(vi.spyOn(device, 'createShaderModule'));
  await expectPasses([NARROW_PRODUCT], { teamwork: 'subgroups', onDevice }, ['shader-f16']);
  expect(spies[0].mock.calls[0][0].code).toContain('subgroupMatrixMultiplyAccumulate');
});

test('matmul declares f16 operands only where its types and the adapter give it subgroup matrices', async ({
  skip,
}) => {
  if (lavapipeManifests().length === 0) skip('no lavapipe: install mesa-lavapipe from conda-forge');
  const ids = [NARROW_PRODUCT, `${PRODUCT},w_type=f16`, `${PRODUCT},w_type=bf16,act_type=f16`];
  const candidates = ids.map((id) => callOf(id, {}).params);
  const declared = async (teamwork) => {
    const device = await startDevice({ ...webgpuBackend, features: ['shader-f16'] }, { teamwork });
    const answers = await device.support('matmul', undefined, candidates);
    return answers.map((answer) => 'precision' in answer && answer.precision.operands);
  };
  expect(await declared('subgroups')).toEqual(['f16', 'f32', 'f32']);
  expect(await declared('barriers')).toEqual(['f32', 'f32', 'f32']);
});

test('a matrix that is larger than a binding is read in parts', () => {
  const ids = [
    'matvec:rows=37,cols=65,w_type=f16,strided=true',
    'expert_matmul:tokens=3,picks=2,experts=5,rows=7,cols=256,w_type=q6_k',
    'grouped_matmul:tokens=2,groups=2,rows=7,cols=66,has_bias=true,w_transposed=true',
    'embedding:tokens=9,rows=70,cols=96,w_type=mxfp4',
    'expert_matmul:tokens=3,picks=2,experts=3,rows=130,cols=131,w_type=fp8_e4m3_block',
    'embedding:tokens=9,rows=70,cols=96,w_type=int4_g32',
  ];
  return expectPasses(ids, { bindingBytes: 1000 });
});

test('more workgroups than one axis holds', () => expectPasses(['cast:count=4194305']));

test('lavapipe is found for shader-f16, and runs the kernels', async ({ skip }) => {
  if (lavapipeManifests().length === 0) skip('no lavapipe: install mesa-lavapipe from conda-forge');
  await expectPasses(TEAM_CASES, {}, ['shader-f16']);
});

test('where there is shader-f16, teams with subgroups load f16 with it, and the portable path does not', async ({
  skip,
}) => {
  if (lavapipeManifests().length === 0) skip('no lavapipe: install mesa-lavapipe from conda-forge');
  const ids = [
    'matvec:rows=5,cols=2052,w_type=f16,act_type=f16',
    'attention:tokens=1,heads=6,kv_heads=1,head_dim=64,cache_len=400,cache_type=f16,poison=nan',
  ];
  const usesF16 = async (teamwork) => {
    const spies = [];
    const onDevice = (device) => spies.push(vi.spyOn(device, 'createShaderModule'));
    await expectPasses(ids, { teamwork, onDevice }, ['shader-f16']);
    return spies[0].mock.calls.some(([{ code }]) => code.includes('vec4<f16>'));
  };
  expect([await usesF16('subgroups'), await usesF16('barriers')]).toEqual([true, false]);
});

describeGolden('packed weights', () => {
  test('every format decodes to the values that ggml gives', async () => {
    const device = await startDevice();
    for (const type of GOLDEN_TYPES) {
      const { blocks, values } = goldenQuants(type);
      const rows = values.length / 512;
      const w = { buffer: device.allocate(type, blocks.length), dtype: type, shape: [rows, 512], offset: 0 };
      device.write(w.buffer, 0, blocks);
      const ids = vector(device, [...Array(rows).keys()], 'i32');
      const y = { ...vector(device, Array(values.length).fill(0)), shape: [rows, 512] };
      const call = callOf(`embedding:tokens=${rows},rows=${rows},cols=512,w_type=${type}`, { w, ids, y });
      await device.run(await device.prepare({ calls: [call] }));
      const decoded = await contents(device, y);
      // A subnormal scale, which only MXFP4 has, may be flushed: its levels reach 6 · 2⁻¹²⁶.
      const wrong = decoded.filter(
        (value, i) => value !== values[i] && !(value === 0 && Math.abs(values[i]) <= 6 * 2 ** -126),
      );
      expect(wrong, type).toEqual([]);
    }
  });
});
