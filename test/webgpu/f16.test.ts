import { lavapipeManifests } from '@opdiff/backends/webgpu/drivers';
import { expect, test } from 'vitest';
import { f16Module } from './f16-kernels.ts';
import { judge } from './support.ts';

const PROBE = 'matvec:rows=33,cols=1025,input=sparse';
const IDS = [
  'matvec:rows=64,cols=1',
  'matvec:rows=8,cols=65,input=positive',
  'matvec:rows=8,cols=9,input=wide_range',
  PROBE,
  'silu_mul:count=257',
  'l2_norm:rows=3,cols=65',
  'softmax:rows=3,cols=33,scale=2.5',
];

async function notPassed(style: Parameters<typeof f16Module>[0], ids = IDS) {
  const results = await judge(f16Module(style), ids);
  expect(results).toHaveLength(ids.length);
  return results.filter(({ status }) => status !== 'pass').map(({ status, case: id }) => `${status} ${id}`);
}

test.each([
  { via: 'quantize', accumulate: 'f32' },
  { via: 'pack', accumulate: 'f16' },
] as const)("kernels that narrow with WGSL's $via and sum in $accumulate pass", async (style) => {
  expect(await notPassed(style)).toEqual([]);
});

test('so do kernels that compute in shader-f16', async ({ skip }) => {
  if (lavapipeManifests().length === 0) skip('no lavapipe: install mesa-lavapipe from conda-forge');
  expect(await notPassed({ via: 'native', accumulate: 'f16' }, IDS.slice(0, 2))).toEqual([]);
});

test.each([
  ['a lost column', 'f16', PROBE, 'c < n;', 'c < n - 1;'],
  ['two bits fewer than f16', 'f32', IDS[0], '(v);', '(bitcast<f32>(bitcast<u32>(v) & 0xffff8000u));'],
  ['a flush of normal values', 'f32', 'matvec:rows=1024,cols=1', '(v);', '(select(v, 0, abs(v) < 1.0 / 256));'],
] as const)('%s still fails', async (_, accumulate, id, right, wrong) => {
  const edit = (code: string) => code.replace(right, wrong);
  expect(await notPassed({ via: 'quantize', accumulate, edit }, [id])).toEqual([`fail ${id}`]);
});
