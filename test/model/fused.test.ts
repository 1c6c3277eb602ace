import { OPS } from '@opdiff/ops/index';
import { describe, expect, test } from 'vitest';
import { convKernel } from '../blocks/conv-kernel.ts';
import { honestKernel } from '../blocks/honest-kernel.ts';
import { check, failedNames, failures, filled, saved } from './support.ts';

const names = ({ results }) => results.map(({ name }) => name);
/** lfm2-tiny has biases, and the block has none. */
const lfm2 = () =>
  saved('lfm2-tiny', ({ config, tensors }) => {
    config.conv_bias = false;
    for (const name of tensors.keys()) if (name.endsWith('.bias')) tensors.delete(name);
  });
const withStages = (op, run) => filled({ [op]: { accepts: { stages: [false, true] }, run } });

describe("a model calls a backend's fused block", () => {
  test.each([
    ['lfm2', 'lfm2_conv_block', 'layers.0.conv.input', 'layers.0.conv.b'],
    ['qwen3.5-tiny', 'qwen35_delta_block', 'layers.0.delta.context', 'layers.0.delta.beta'],
    ['qwen3-tiny', 'paged_attention_block', 'layers.0.attn.k_rope', 'layers.0.attn.k_proj'],
    ['deepseek-v4-tiny', 'deepseek_v4_attention', 'layers.0.attn.unturned', 'layers.0.attn.context'],
  ])('%s calls %s, and judges the stages that it writes', async (model, op, written, hidden) => {
    const kernel = await honestKernel(OPS[op]);
    const asked = new Set();
    const run = (operands, params) => {
      asked.add(params.stages);
      kernel(operands, params);
    };
    const report = await check(model === 'lfm2' ? await lfm2() : model, withStages(op, run));
    expect(report.summary).toMatchObject({ fail: 0, error: 0, skip: 0 });
    expect(asked).toEqual(new Set([true, false]));
    expect(names(report)).toEqual(expect.arrayContaining([written, 'layers.0.mixer', 'logits.whole_model']));
    expect(names(report)).not.toContain(hidden);
    expect(report.notes).toContainEqual(expect.objectContaining({ text: expect.stringContaining(`${op} ran fused`) }));
  });

  test.each([
    [['bz', 'conv', 'gated'], 'layers.0.conv.gated'],
    [['conv'], 'layers.0.mixer'],
  ])('a wiring fault in one that writes %j is named at %s', async (supplies, name) => {
    const run = convKernel({ supplies, gate: (c, value) => value / (1 + Math.exp(-c)) });
    const report = await check(await lfm2(), withStages('lfm2_conv_block', run));
    expect(failedNames(report)).toEqual([name, 'logits.end_to_end']);
    expect(report.findings).toMatchObject([{ name, fault: 'gate-through-sigmoid' }]);
  });

  test('but not where the maths differs', async () => {
    const report = await check('lfm2-tiny', withStages('lfm2_conv_block', convKernel()));
    expect(failures(report)).toEqual([]);
    expect(report.notes).toContainEqual(expect.objectContaining({ text: expect.stringMatching(/block never ran/) }));
  });

  test('one that is wrong only without its stages fails', async () => {
    const [right, wrong] = [convKernel(), convKernel({ gate: (_, value) => value })];
    const run = (operands, params) => (params.stages ? right : wrong)(operands, params);
    expect(failedNames(await check(await lfm2(), withStages('lfm2_conv_block', run)))[0]).toBe('layers.0.untapped');
  });

  test('one for single tokens takes over the state that the ops left', async () => {
    let calls = 0;
    const run = (operands, params) => {
      calls++;
      convKernel()(operands, params);
    };
    const supports = ({ tokens }) => tokens === 1 || 'one token';
    const report = await check(await lfm2(), filled({ lfm2_conv_block: { supports, run } }));
    expect([failures(report), calls > 0]).toEqual([[], true]);
    expect(names(report)).toEqual(expect.arrayContaining(['layers.0.conv.b', 'logits.whole_model']));
  });
});
