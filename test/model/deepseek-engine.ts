/** An engine that rounds as DeepSeek's own code does. It really quantizes, and knows nothing of the bounds. */
import type { Model } from '@opdiff/engine/model';
import { loadWeights } from '@opdiff/engine/reference';
import { FORMATS, isScaled } from '@opdiff/harness/dtype';
import { mapRecord } from '@opdiff/harness/helpers';
import { firstStage, stagesOf } from '@opdiff/harness/program/graph';
import { evaluate, interpret } from '@opdiff/harness/program/interpret';
import { mapValues, type Tensor, tensorOfValues, valuesOf } from '@opdiff/harness/tensor';

const E2M1 = [0, 1, 2, 4, 0.5, 1.5, 3, 6];
/** Even codes come first in the list, and so win a tie. */
const toE2m1 = (x: number) =>
  Math.sign(x) *
  E2M1.reduce((best, level) => (Math.abs(level - Math.abs(x)) < Math.abs(best - Math.abs(x)) ? level : best));
const FP8 = { round: FORMATS.fp8_e4m3.round, largest: 448, floor: 1e-4 };
const FP4 = { round: toE2m1, largest: 6, floor: 6 * 2 ** -126 };

const toBf16 = (tensor: Tensor) => (tensor.dtype === 'i32' ? tensor : mapValues(tensor, FORMATS.bf16.round));

function quantized(tensor: Tensor, { round, largest, floor }, group: number, cols: number, count = cols): Tensor {
  const values = valuesOf(tensor);
  return mapValues(tensor, (value, i) => {
    const col = i % cols;
    if (col >= count) return value;
    const start = i - (col % group);
    const sizes = values.subarray(start, Math.min(start + group, i - col + count)).map(Math.abs);
    const scale = 2 ** Math.ceil(Math.log2(Math.max(floor, ...sizes) / largest));
    return round(value / scale) * scale;
  });
}

function hadamard(tensor: Tensor, size: number): Tensor {
  const values = valuesOf(tensor);
  const sign = (bits: number): number => (bits === 0 ? 1 : -sign(bits & (bits - 1)));
  return mapValues(tensor, (_, i) => {
    const head = values.subarray(i - (i % size), i - (i % size) + size);
    return head.reduce((sum, value, j) => sum + sign((i % size) & j) * value, 0) / Math.sqrt(size);
  });
}

interface Habits {
  /** It writes keys and entries down after it has quantized them in place. */
  readonly inPlace?: boolean;
  /** Changes a stage, and the engine goes on from that. */
  readonly fault?: (stage: string, tensor: Tensor) => Tensor;
}

export async function deepseekStages(model: Model, prompt: number[], { inPlace, fault }: Habits = {}) {
  const room = { capacity: prompt.length, chunk: prompt.length, cacheLayout: 'head_major' } as const;
  const graph = model.graph(['embedding', ...model.layers, 'head'], prompt.length, room);
  const input_ids = tensorOfValues('i32', [prompt.length], prompt);
  const { headDim, layers } = model.config;
  const cached = (kv: Tensor) => quantized(kv, FP8, 64, headDim, headDim - layers[0].rope.dims);
  let routeWeights: Float64Array;

  function inputsOf({ spec: { name }, params: { cols, head_dim, shared_input } }, inputs) {
    const indexed = (x: Tensor) => quantized(toBf16(hadamard(x, head_dim)), FP4, 32, head_dim);
    if (name === 'indexer_scores') return { q: indexed(inputs.q), keys: indexed(inputs.keys) };
    if (name === 'sparse_attention' && !inPlace) return { kv: cached(inputs.kv) };
    if (name === 'grouped_matmul' || !inputs.w || !isScaled(inputs.w.dtype)) return {};
    if (shared_input !== false) return { x: quantized(inputs.x, FP8, 128, cols) };
    // An expert's weight is applied before its last matrix.
    const weightAt = (i: number) => routeWeights[Math.floor(i / cols)];
    const weighted = quantized(toBf16(mapValues(inputs.x, (x, i) => x * weightAt(i))), FP8, 128, cols);
    return { x: mapValues(weighted, (x, i) => x / weightAt(i)) };
  }

  const feeds = (await loadWeights(graph)).set('input_ids', input_ids);
  const values = interpret(graph, feeds, { cache_len: 0 }, (node, inputs, variables) => {
    const outputs = mapRecord(evaluate(node, { ...inputs, ...inputsOf(node, inputs) }, variables), toBf16);
    if (node.spec.name === 'expert_route') routeWeights = valuesOf(outputs.weights);
    if (inPlace && /attn\.(kv|compressor\.entry)$/.test(firstStage(node))) outputs.y = cached(outputs.y);
    return mapRecord(outputs, (tensor, operand) => fault?.(node.outputs[operand].name, tensor) ?? tensor);
  });
  const written = stagesOf(graph).filter(({ name, internal }) => !internal && !name.startsWith('greedy'));
  return new Map<string, Tensor>([
    ['input_ids', input_ids],
    ...written.map(({ name, dtype, shape }) => [
      name,
      tensorOfValues(dtype === 'i32' ? dtype : 'bf16', shape, valuesOf(values.get(name))),
    ]),
  ]);
}
