import { UsageError } from '@opdiff/harness/errors';
import { cached } from '@opdiff/harness/helpers';
import { type Graph, givenAs, type Value } from '@opdiff/harness/program/graph';
import { bufferBytes } from '@opdiff/harness/program/lower';
import { OPS } from '@opdiff/ops/index';
import type { ModelConfig } from './config/config.ts';
import { deepseekV4 } from './families/deepseek-v4/index.ts';
import type { ModelFamily } from './families/family.ts';
import { lfm2 } from './families/lfm2.ts';
import { qwen } from './families/qwen.ts';
import { ModelNet, type Room } from './model-net.ts';
import type { StoredTensor, TensorRequest, TensorStore } from './weights/store.ts';
import type { Weight } from './weights/weights.ts';

/**
 * A stretch of a model, from one residual to the next. A number is that layer. `embedding` looks tokens up, and
 * `frames` takes embeddings as they are. `head` gives the logits of every token, and `last_head` of the last alone.
 */
export type Part = 'embedding' | 'frames' | number | 'head' | 'last_head';

export interface ModelGraph extends Graph {
  /** By name: the weights that its calls read, and those of the fused blocks that may replace them. */
  readonly weights: ReadonlyMap<string, Weight>;
  /** The residual after the last part, or the logits. */
  readonly output: Value;
}

/** The input of a graph that starts with `frames`. */
export const FRAMES = 'frames';
/** The input of a graph that starts after the embedding. */
export const RESIDUAL = 'residual';
export const LOGITS = 'logits';
/** The last token's logits, and their argmax. */
export const GREEDY_LOGITS = 'greedy_logits';
export const GREEDY = 'greedy';

const SMALLEST_ROOM: Room = { capacity: 1, chunk: 1, cacheLayout: 'head_major' };

function familyOf(config: ModelConfig): ModelFamily {
  if (config.family === 'deepseek_v4') return deepseekV4(config);
  return config.family === 'lfm2' ? lfm2(config) : qwen(config);
}

/** A config and the tensors that go with it. It holds no weights and no state: it only writes graphs. */
export class Model {
  readonly name: string;
  readonly config: ModelConfig;
  /** The layers that it runs, in order. */
  readonly layers: readonly number[];
  readonly weightBytes: number;
  readonly store: TensorStore;
  /** Every tensor that it reads, by its Hugging Face name. */
  readonly tensors = new Map<string, TensorRequest & StoredTensor>();
  private readonly family: ModelFamily;

  /** Throws a `UsageError` if a tensor is missing or does not fit the config. */
  constructor(
    name: string,
    config: ModelConfig,
    store: TensorStore,
    layers: readonly number[] = [...config.layers.keys()],
  ) {
    this.name = name;
    this.config = config;
    this.store = (request) => cached(this.tensors, request.name, () => ({ ...request, ...store(request) }));
    this.family = familyOf(config);
    this.checkLayers(layers);
    this.layers = layers;
    const weights = givenAs(this.graph(['embedding', ...layers, 'head'], 1, SMALLEST_ROOM), 'weight');
    this.weightBytes = weights.reduce((total, weight) => total + bufferBytes(weight), 0);
  }

  checkLayers(layers: readonly number[]): void {
    const count = this.config.layers.length;
    const wrong = layers.find((layer) => !(Number.isInteger(layer) && layer >= 0 && layer < count));
    if (wrong !== undefined)
      throw new UsageError(`${this.name} has no layer ${wrong}: its layers are 0 to ${count - 1}`);
  }

  /** `source` says where the tokens came from. */
  checkTokens(tokens: Iterable<number>, source = 'the prompt'): void {
    const { vocab } = this.config;
    for (const token of tokens) {
      if (Number.isInteger(token) && token >= 0 && token < vocab) continue;
      throw new UsageError(`token ${token} in ${source} is outside the vocabulary of ${this.name}: 0 to ${vocab - 1}`);
    }
  }

  /** The graph that runs `tokens` tokens through these parts, from the position in the variable `cache_len` on. */
  graph(parts: readonly Part[], tokens: number, room: Room): ModelGraph {
    const weights = new Map<string, Weight>();
    const net = new ModelNet({ config: this.config, store: this.store, room, tokens, weights });
    const residual = (): Value => net.input(RESIDUAL, 'f32', [tokens, ...this.family.residualShape]);
    let output: Value | undefined;
    for (const part of parts) {
      if (part === 'embedding' || part === 'frames') output = this.family.enter(net, this.embeddings(net, part));
      else if (typeof part === 'number') output = this.family.layer(net, part, output ?? residual());
      else output = this.head(net, output ?? residual(), part);
    }
    return { ...net.graph, weights, output: output as Value };
  }

  private embeddings(net: ModelNet, part: 'embedding' | 'frames'): Value {
    const { vocab: rows, hidden: cols } = this.config;
    if (part === 'frames') return net.input(FRAMES, 'f32', [net.tokens, cols]);
    const inputs = { w: net.tensor(this.family.embeddingTensor, [rows, cols], 'matrix'), ids: net.tokenIds() };
    return net.call(OPS.embedding, { tokens: net.tokens, rows, cols }, inputs, { y: 'embedding' }).y;
  }

  private head(net: ModelNet, residual: Value, part: 'head' | 'last_head'): Value {
    const { vocab, tied } = this.config;
    const x = part === 'last_head' && net.tokens > 1 ? net.lastToken('last_residual', residual) : residual;
    const matrix = tied ? this.family.embeddingTensor : this.family.outputTensor;
    const logits = net.linear(LOGITS, this.family.leave(net, x), net.matrix(matrix), [vocab]);
    net.call(
      OPS.argmax,
      { rows: 1, cols: vocab },
      { x: part === 'head' ? net.lastToken(GREEDY_LOGITS, logits) : logits },
      { index: GREEDY },
      { choice: { output: 'index', range: [0, vocab - 1] }, either: { ties: ['highest', 'any'] } },
    );
    return logits;
  }
}
