// Times the float64 reference on a 32-token prefill of the Qwen3-0.6B preset: every stage, with its bound.
// Drawing the weights is left out, as it is in peers/transformers_prefill.py. This side counts all its threads.
// Usage: npm run benchmark -- prefill
import { withProductThreads } from '@opdiff/core/models/products/pool';
import { CheckPlan, seededTokens } from '@opdiff/engine/check/plan';
import { type ModelGraph, RESIDUAL } from '@opdiff/engine/model';
import { presetModel } from '@opdiff/engine/presets/preset';
import { feedsOf } from '@opdiff/engine/prompt';
import { loadWeights } from '@opdiff/engine/reference';
import { mapRecord } from '@opdiff/harness/helpers';
import { F32_ARITHMETIC } from '@opdiff/harness/precision';
import { named } from '@opdiff/harness/program/graph';
import { expectedOf, outputsOf, startingValues } from '@opdiff/harness/program/interpret';
import type { Tensor } from '@opdiff/harness/tensor';

const TOKENS = 32;
const secondsByOp = new Map<string, number>();

function runWithBounds(graph: ModelGraph, values: Map<string, Tensor>): Tensor {
  for (const node of graph.nodes) {
    const started = process.cpuUsage();
    const inputs = mapRecord(node.inputs, (value) => named(values, value));
    const outputs = outputsOf(node, expectedOf(node, inputs, { cache_len: 0 }, F32_ARITHMETIC), inputs);
    for (const [operand, { name }] of Object.entries(node.outputs)) values.set(name, outputs[operand]);
    const { user, system } = process.cpuUsage(started);
    const seconds = (user + system) / 1e6;
    secondsByOp.set(node.spec.name, (secondsByOp.get(node.spec.name) ?? 0) + seconds);
  }
  return named(values, graph.output);
}

const model = presetModel({ name: 'qwen3-0.6b' });
const prompt = seededTokens(model, 0, TOKENS);
const plan = new CheckPlan(model, prompt, []);
const feeds = feedsOf(model, prompt);
await withProductThreads(async () => {
  for (const part of plan.parts) {
    const graph = plan.graph(part, plan.passes[0]);
    const values = new Map([...feeds, ...startingValues(graph), ...(await loadWeights(graph))]);
    feeds.set(RESIDUAL, runWithBounds(graph, values));
  }
});

const ranked = [...secondsByOp].sort(([, a], [, b]) => b - a);
console.log(`${ranked.reduce((total, [, seconds]) => total + seconds, 0).toFixed(1)} CPU-seconds`);
for (const [op, seconds] of ranked.slice(0, 5)) console.log(`  ${op}: ${seconds.toFixed(1)}`);
