import { reshaped, type Value } from '@opdiff/harness/program/graph';
import { OPS } from '@opdiff/ops/index';
import type { DeepseekConfig } from '../../config/config.ts';
import type { ModelNet } from '../../model-net.ts';
import type { ModelFamily } from '../family.ts';
import { attention } from './attention.ts';
import { mixtureOfExperts } from './experts.ts';

interface StreamWeights {
  /** How much of each stream a block reads. */
  readonly pre: Value;
  /** How much of its result each stream gets. */
  readonly post?: Value;
  /** How the streams mix meanwhile. */
  readonly mix?: Value;
}

/** Reads the residual streams `[tokens, streams, hidden]` as one, by weights that depend on all of them. */
function readStreams(
  layer: ModelNet,
  name: string,
  x: Value,
  config: DeepseekConfig,
): StreamWeights & { input: Value } {
  const net = layer.scope(name);
  const [tokens, streams, hidden] = x.shape;
  const { iterations, eps } = config.hyper;
  const pre_only = name === 'hc_head';
  const count = pre_only ? streams : 2 * streams + streams * streams;
  const mu = net.linear(
    'mu',
    net.modelNorm('norm', reshaped(x, [tokens, streams * hidden])),
    net.matrix(`${name}_fn`),
    [count],
  );
  const weights = net.call(
    OPS.hyper_weights,
    { tokens, streams, iterations, eps, pre_only },
    {
      mu,
      base: net.tensor(`${name}_base`, [count], 'shift'),
      scale: net.tensor(`${name}_scale`, [pre_only ? 1 : 3], 'scale'),
    },
    { pre: 'pre', post: 'post', mix: 'mix' },
  );
  const sizes = { tokens, terms: streams, cols: hidden };
  return {
    ...weights,
    input: net.call(OPS.weighted_sum, sizes, { x, weights: weights.pre }, { y: 'input' }).y,
  };
}

function writeStreams(net: ModelNet, stage: string, x: Value, branch: Value, { post, mix }: StreamWeights): Value {
  const [tokens, streams, cols] = x.shape;
  const inputs = { x, branch, post: post as Value, mix: mix as Value };
  return net.call(OPS.hyper_mix, { tokens, streams, cols }, inputs, { y: stage }).y;
}

/** Hyper-connections in place of a residual stream: several streams, which every block reads and writes. */
export function deepseekV4(config: DeepseekConfig): ModelFamily {
  const { hidden } = config;
  const { streams } = config.hyper;
  return {
    embeddingTensor: 'embed.weight',
    outputTensor: 'head.weight',
    residualShape: [streams, hidden],
    enter(net, embeddings) {
      const walk = { sizes: [net.tokens, streams, hidden], strides: [hidden, 0, 1] } as const;
      return net.gather({ name: 'streams' }, embeddings, walk);
    },
    layer(model, index, x) {
      const net = model.scope(`layers.${index}`, `layers.${index}`);
      const layer = config.layers[index];
      const first = readStreams(net, 'hc_attn', x, config);
      const mixed = attention(net, net.modelNorm('mixer_norm', first.input, 'attn_norm.weight'), config, layer);
      const residual = writeStreams(net, 'residual', x, mixed, first);
      const second = readStreams(net, 'hc_ffn', residual, config);
      const fed = mixtureOfExperts(net, net.modelNorm('ffn_norm', second.input, 'ffn_norm.weight'), config, layer);
      return writeStreams(net, 'out', residual, fed, second);
    },
    leave: (net, x) => net.modelNorm('final_norm', readStreams(net, 'hc_head', x, config).input, 'norm.weight'),
  };
}
