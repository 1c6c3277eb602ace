import { join } from 'node:path';
import { parseCase } from '@opdiff/harness/case-id';
import { costOfCall, cutDown, MAX_COST } from '@opdiff/harness/plan/call-sizes';
import { ALL_OPS } from '@opdiff/ops/index';
import { exitStatus, type Report, run } from 'opdiff';
import { expect, test } from 'vitest';
import { matvecBackend } from '../api/support.ts';
import { convKernel } from '../blocks/conv-kernel.ts';
import { runCli, tempFolder } from '../support/cli.ts';
import { matvecModule } from '../support/modules.ts';

const TINY = { from: 'qwen3-tiny', level: 'quick' } as const;
const { matvec } = matvecBackend('mine').ops;
/** q, k and v, o, gate and up, down, and the head of qwen3-tiny, by hand from its config. */
const MATRICES = ['128,cols=48', '64,cols=48', '48,cols=128', '80,cols=48', '48,cols=80', '131,cols=48'];

function casesOf({ results }: Report, status: string, op?: string): string[] {
  return results.filter((each) => each.status === status && each.name === (op ?? each.name)).map((each) => each.case);
}

test("a kernel gets the model's own calls, and the others are listed with their reasons", async () => {
  const supports = ({ rows }) => rows !== 131 || 'no odd rows';
  const report = await run({ ...TINY, backends: [{ ops: { matvec: { supports, run: matvec } } }], promptLength: 5 });
  expect(casesOf(report, 'pass')).toEqual(MATRICES.slice(0, -1).map((sizes) => `matvec:rows=${sizes}`));
  expect(casesOf(report, 'skip', 'matmul')).toContain('matmul:tokens=5,rows=128,cols=48');
  const texts = report.notes.map(({ text }) => text);
  expect(texts).toContain('no odd rows\nmatvec:rows=131,cols=48 (logits)');
  expect(exitStatus(report)).toBe(0);
});

test('a run in which no kernel gets a case is unchecked', async () => {
  const report = await run({ ...TINY, wType: 'q8_0', backends: ['cpu', matvecBackend('mine')], ops: ['matvec'] });
  expect(report.results).toContainEqual(
    expect.objectContaining({ backend: 'mine', reason: 'it accepts w_type f32, not q8_0' }),
  );
  expect(report.summary.pass).toBeGreaterThan(0);
  expect(exitStatus(report)).toBe(3);
});

test('conventions are bridged, and a narrow kernel gets a probe of each shape', async () => {
  const idle = (accepts) => ({ accepts, run() {} });
  const ops = { matmul: idle({ act_type: ['bf16'] }), attention: idle({ cache_layout: ['token_major'] }) };
  const { backendTests } = await import('@opdiff/core/testing/backend-tests');
  const planned = await backendTests({ ops }, TINY);
  if (!('groups' in planned)) throw new Error(planned.absent);
  await planned.end();
  const titles = (group: string) =>
    planned.groups.find(({ title }) => title === group)?.tests.map(({ title }) => title);
  for (const sizes of MATRICES) {
    expect(titles('matmul')).toContain(`matmul:tokens=1,rows=${sizes},act_type=bf16,input=sweep`);
  }
  expect(titles('attention')).toContainEqual(expect.stringMatching(/cache_len=1030.*token_major/));
  expect(titles('not covered')?.filter((title) => /^(mat|attention)/.test(title))).toEqual([]);
});

test('a rope kernel that computes scaled frequencies gets the call, also beside one that takes a table', async () => {
  const rope = [
    { name: 'table', run() {} },
    { name: 'computed', accepts: { frequencies: ['llama3'] }, run() {} },
  ];
  const { backendTests } = await import('@opdiff/core/testing/backend-tests');
  const planned = await backendTests({ ops: { rope } }, { ...TINY, from: 'llama-tiny', ops: ['rope'] });
  if (!('groups' in planned)) throw new Error(planned.absent);
  await planned.end();
  const titles = planned.groups.flatMap(({ tests }) => tests.map(({ title }) => title));
  const computed = titles.filter((title) => title.includes('frequencies=llama3'));
  expect(computed.length).toBeGreaterThan(0);
  expect(titles).toHaveLength(2 * computed.length);
});

test('a fused kernel gets its block, which covers the calls inside it', async () => {
  const backends = [{ ops: { lfm2_conv_block: convKernel({ supplies: [] }) } }];
  const options = { ...TINY, from: 'lfm2-350m', wType: 'f32', ops: ['lfm2_conv_block', 'short_conv'] };
  const report = await run({ ...options, backends, promptLength: 1 });
  expect(casesOf(report, 'pass')).toEqual([expect.stringMatching(/^lfm2_conv_block:tokens=1,hidden=1024,/)]);
  expect(casesOf(report, 'skip')).toEqual([]);
});

test.each([
  ['matvec:rows=248320,cols=4096', ['matvec:rows=15520,cols=4096', 'matvec:rows=248320,cols=256']],
  [
    'expert_matmul:tokens=1,picks=6,experts=256,rows=1000,cols=4096',
    [/experts=16,rows=1000,cols=4096/, /experts=256,rows=1000,cols=256/],
  ],
])('each size of %s is whole in one of its stand-ins', (id, wanted) => {
  const cuts = cutDown(parseCase(id, ALL_OPS), (each) => costOfCall(each) <= MAX_COST.default);
  expect(cuts.map((each) => each.id)).toEqual(wanted.map((pattern) => expect.stringMatching(pattern)));
});

test("a bug at one of the model's sizes gets a repeat command that needs no model", async () => {
  const cwd = tempFolder({ 'mine.ts': matvecModule('if (cols === 80) return') });
  const args = ['run', 'matvec', '--from', 'qwen3-tiny', '--backend', join(cwd, 'mine.ts')];
  const { status, stdout } = await runCli(args, { cwd });
  expect(status).toBe(1);
  expect(stdout).toMatch(/repeat +opdiff run (?!.*--from).*--case 'matvec:rows=1,cols=80/);
});

test('options that contradict it are refused', async () => {
  await expect(run({ ...TINY, cases: 3 })).rejects.toThrow('either from or cases');
  await expect(run({ wType: 'q8_0' })).rejects.toThrow('are for a model');
  await expect(run({ ...TINY, backends: [matvecBackend('mine')], promptLength: 4096 })).rejects.toThrow('context');
  const { status, stderr } = await runCli(['run', '--from', 'qwen3-tiny', '--fuzz', '1', '--backend', 'cpu']);
  expect([status, stderr]).toEqual([2, expect.stringContaining('cannot be used with --fuzz')]);
});
