// Our own kernels on the checking adapter, in the shapes that a GPU runs.
import { checkingGpu } from '@opdiff/backends/checker/device/gpu';
import { Watcher } from '@opdiff/backends/checker/device/watcher';
import { Watch } from '@opdiff/backends/checker/run/watch';
import { compileShader } from '@opdiff/backends/checker/wgsl/compile';
import { installWebGpu, openDawn, openValidator } from '@opdiff/backends/webgpu/dawn';
import { createWebGpuDevice } from '@opdiff/backends/webgpu/device';
import { webgpuBackend } from '@opdiff/backends/webgpu/index';
import { parseCase } from '@opdiff/harness/case-id';
import { checkOps } from '@opdiff/harness/run/op-suite';
import { ALL_OPS } from '@opdiff/ops/index';
import { expect, test, vi } from 'vitest';
import { PROMPT_CASES, TEAM_CASES } from './gpu-cases.ts';

vi.mock('@opdiff/backends/checker/wgsl/compile', { spy: true });

installWebGpu();

const FULL = process.env.OPDIFF_FULL === '1';
const CASES = [
  ...Object.keys(webgpuBackend.ops).map((op) => `${op}:`),
  ...TEAM_CASES,
  ...PROMPT_CASES,
  'gated_delta_rule:tokens=4,key_heads=1,value_heads=1,key_dim=34,value_dim=3,batched=true,split=empties,poison=nan',
  'gated_delta_rule:tokens=15,key_heads=1,value_heads=1,key_dim=5,value_dim=3,strided=true,batched=true,seqs=4,split=empties',
  ...(FULL ? ['matvec:rows=8195,cols=96,w_type=q4_0'] : []),
];
const FLASH = 'attention:tokens=17,heads=2,kv_heads=1,head_dim=70,cache_len=60,window=66,has_sinks=true';
const OPTIONS =
  'heads=1,head_dim=32,has_mask=true,input=masked_rows,has_softcap=true,softcap=2,has_lse=true,has_value_dim=true';
/** Attention's conventions, in flash attention and in splits. */
const ATTENTIONS = [
  ...(FULL ? [FLASH] : []),
  `attention:${OPTIONS},tokens=16,cache_len=30,window=5,ring=true,cache_type=fp8_e4m3`,
  `paged_attention:${OPTIONS},value_dim=64,tokens=4,batched=true,split=empties,cache_type=q4_0`,
];

/** Gives what went wrong, and each dispatch with the bytes that it started from. */
async function checked(ids, teamwork, subgroupSize, validator) {
  const watcher = new Watcher(subgroupSize);
  const dispatches = [];
  const dispatch = watcher.dispatch.bind(watcher);
  watcher.dispatch = (shader, groups, bound) => {
    const [code] = compileShader.mock.calls[compileShader.mock.results.findIndex(({ value }) => value === shader)];
    dispatches.push({ code, groups, bound: bound.map((bytes) => bytes.slice()), subgroupSize });
    dispatch(shader, groups, bound);
  };
  const start = () =>
    createWebGpuDevice(webgpuBackend, checkingGpu(validator, { subgroupSize }, watcher), { teamwork });
  watcher.next({ subgroupSize, maxSteps: Infinity, poisoned: 'all' }, []);
  const cases = ids.map((id) => parseCase(id, ALL_OPS));
  const { results } = await checkOps({
    specs: ALL_OPS,
    cases,
    backends: [{ source: 'webgpu', name: 'webgpu', start }],
  });
  const { hazards, notCovered = [] } = watcher.next(undefined, []);
  // Our kernels throw such values away: the results show that.
  const problems = [
    ...results.filter(({ status }) => status !== 'pass').map((result) => `${result.case}: ${result.reason}`),
    ...hazards.filter(({ kind }) => kind !== 'read out of bounds' && kind !== 'never written').map(({ text }) => text),
    notCovered,
  ];
  return { problems: problems.flat(), dispatches };
}

const runs = new Map();

/** Flash attention takes more workgroup memory than the validator has. */
function runOf(teamwork, subgroupSize) {
  const run = async () => [
    await checked(CASES, teamwork, subgroupSize, openValidator()),
    ...(teamwork === 'barriers' ? [await checked(ATTENTIONS, teamwork, subgroupSize, await openDawn())] : []),
  ];
  const key = `${teamwork} ${subgroupSize}`;
  return runs.get(key) ?? runs.set(key, run()).get(key);
}

test.each([['subgroups', 4], ...(FULL ? [['subgroups', 32]] : []), ['subgroups', 128], ['barriers', 32]])(
  'with %s, at subgroup size %i, every kernel is right and free of races',
  async (teamwork, subgroupSize) => {
    expect((await runOf(teamwork, subgroupSize)).flatMap(({ problems }) => problems)).toEqual([]);
  },
);

/** Each barrier of a shader, named by its function and its turn there, with the shader that lacks it. */
function removals(code) {
  const turns = {};
  return [...code.matchAll(/(?<!fn )(team_sync|\w+Barrier)\(\);|workgroupUniformLoad/g)].map(({ 0: call, index }) => {
    const [, within] = [...code.slice(0, index).matchAll(/fn (\w+)/g)].at(-1);
    turns[within] = (turns[within] ?? 0) + 1;
    const without = code.slice(0, index) + (call.endsWith(';') ? '' : '*') + code.slice(index + call.length);
    const follows = /^\s*([^\n]*)/.exec(code.slice(index + call.length))[1].replace(/\d+/g, 'N');
    return {
      name: `${within.replace(/^team_(sum|max).*/, 'team_reduce')} ${turns[within]}: ${follows.replace(/team_\w+_parts|=.*/g, '').trim()}`,
      without,
    };
  });
}

test.runIf(FULL)('each of our barriers is needed: without it there is a race', async () => {
  const kinds = [await runOf('barriers', 32), await runOf('subgroups', 4), await runOf('subgroups', 128)];
  const all = kinds.flat().flatMap((run) => run.dispatches);
  const races = new Map();
  for (const { code, groups, bound, subgroupSize } of new Map(
    all.map((each) => [each.code + each.groups + each.subgroupSize, each]),
  ).values()) {
    for (const { name, without } of removals(code).filter((removal) => !races.get(removal.name))) {
      const watch = new Watch({ subgroupSize });
      compileShader(without).dispatch(
        groups,
        bound.map((bytes) => bytes.slice()),
        watch,
      );
      races.set(
        name,
        watch.hazards.some(({ kind }) => kind === 'race'),
      );
    }
  }
  expect(races.size).toBeGreaterThan(20);
  expect([...races.keys()].filter((name) => !races.get(name))).toEqual([]);
});
