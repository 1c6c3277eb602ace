// ONNX Runtime's own operators, on its WebAssembly backend. First: npm ci --prefix examples/onnxruntime
import type { Tensor } from 'onnxruntime-web';
import { defineBackend } from 'opdiff';
import { groupQueryAttention, standardAttention } from './attention.ts';
import { applyCurve, CURVES } from './curves.ts';
import { rotationTables } from './layout.ts';
import { blockOf, matMulNBits } from './nbits.ts';
import { floats, longs, numbersOf, operator } from './operator.ts';

const EITHER = [false, true] as const;
const N_BITS = { w_type: ['q4_0', 'q8_0', 'int4_g32', 'int4_g64', 'int4_g128'], has_bias: EITHER } as const;

/** Copies an operator's results to the outputs, in order. */
async function fill(results: Promise<Tensor[]>, ...outputs: { set(values: ArrayLike<number>): void }[]): Promise<void> {
  const tensors = await results;
  for (const [index, output] of outputs.entries()) output.set(numbersOf(tensors[index]));
}

export default defineBackend({
  name: 'onnxruntime-wasm',
  ops: {
    matmul: [
      {
        name: 'Gemm',
        accepts: { has_bias: EITHER, w_transposed: EITHER, x_transposed: EITHER },
        run({ w, x, bias, y }, { tokens, rows, cols, w_transposed, x_transposed }): Promise<void> {
          const inputs = [floats(x, x_transposed ? [cols, tokens] : [tokens, cols])];
          const weights = [floats(w, w_transposed ? [cols, rows] : [rows, cols]), bias && floats(bias, [rows])];
          const attributes = { transA: BigInt(x_transposed), transB: BigInt(!w_transposed) };
          return fill(operator('Gemm', { inputs, weights, attributes }), y);
        },
      },
      {
        name: 'MatMulNBits',
        accepts: N_BITS,
        run: (operands, params) => fill(matMulNBits(operands, params, 1n), operands.y),
      },
      {
        name: 'MatMulNBits-int8',
        accepts: N_BITS,
        precision: (params) => ({ activations: 'q8', q8_block: blockOf(params) }),
        run: (operands, params) => fill(matMulNBits(operands, params, 4n), operands.y),
      },
    ],

    rope: {
      supports: ({ placement }) => placement === 'head' || 'RotaryEmbedding turns the first elements of a head',
      run(
        { x, positions, inv_freq, y },
        { tokens, heads, head_dim, rotary_dim, pairing, inverse, gain },
      ): Promise<void> {
        const frequencies = Array.from(inv_freq, (frequency) => (inverse ? -frequency : frequency));
        const tableRows = longs([...positions.keys()], [1, tokens]);
        const inputs = [floats(x, [1, tokens, heads * head_dim]), ...rotationTables(positions, frequencies, gain)];
        const attributes = {
          num_heads: BigInt(heads),
          rotary_embedding_dim: BigInt(rotary_dim),
          interleaved: BigInt(pairing === 'interleaved'),
        };
        return fill(operator('RotaryEmbedding', { inputs: [...inputs, tableRows], attributes }), y);
      },
    },

    attention: [
      {
        name: 'GroupQueryAttention',
        accepts: { has_mask: EITHER, has_softcap: EITHER },
        supports: ({ head_dim }) => head_dim % 8 === 0 || 'GroupQueryAttention refuses heads that are no multiple of 8',
        run: groupQueryAttention,
      },
      {
        name: 'Attention',
        accepts: { has_mask: EITHER, has_softcap: EITHER, causal: EITHER, has_value_dim: EITHER },
        supports: ({ window, has_sinks }) => (window === 0 && !has_sinks) || 'Attention-24 has no window and no sinks',
        run: standardAttention,
      },
    ],

    kv_cache_append_head_major: {
      accepts: { ring: EITHER },
      async run(operands, { kv_heads, head_dim, capacity, cache_len, new_tokens, ring }): Promise<void> {
        const attributes = { mode: ring ? 'circular' : 'linear' };
        const append = (cache: Float32Array, rows: Float32Array): Promise<void> => {
          const past = floats(cache, [1, kv_heads, capacity, head_dim]);
          const inputs = [past, floats(rows, [1, kv_heads, new_tokens, head_dim]), longs([cache_len])];
          return fill(operator('TensorScatter', { inputs, attributes }), cache);
        };
        await append(operands.cache_k, operands.new_k);
        await append(operands.cache_v, operands.new_v);
      },
    },

    layer_norm: {
      accepts: { has_weight: EITHER, has_bias: EITHER },
      run({ x, weight, bias, y }, { rows, cols, eps }): Promise<void> {
        const scale = floats(weight ?? new Float32Array(cols).fill(1), [cols]);
        const inputs = [floats(x, [rows, cols]), scale, bias && floats(bias, [cols])];
        return fill(operator('LayerNormalization', { inputs, attributes: { epsilon: eps } }), y);
      },
    },

    async add_rms_norm({ x, residual, weight, sum, y }, { rows, cols, eps }): Promise<void> {
      const inputs = [floats(x, [1, rows, cols]), floats(residual, [1, rows, cols]), floats(weight, [cols])];
      const call = { inputs, attributes: { epsilon: eps }, outputs: 4 };
      const [normed, , , added] = await operator('com.microsoft.SkipSimplifiedLayerNormalization', call);
      y.set(numbersOf(normed));
      sum.set(numbersOf(added));
    },

    rms_norm({ x, weight, y }, { rows, cols, eps, weight_offset }): Promise<void> {
      // An exporter folds the offset into the weight.
      const scale = Array.from({ length: cols }, (_, col) => (weight ? weight_offset + weight[col] : 1));
      const inputs = [floats(x, [rows, cols]), floats(scale, [cols])];
      return fill(operator('RMSNormalization', { inputs, attributes: { epsilon: eps } }), y);
    },

    gated_norm({ x, gate, weight, y }, { rows, cols, eps }): Promise<void> {
      const inputs = [floats(x, [1, rows, cols]), floats(weight, [cols]), floats(gate, [1, rows, cols])];
      return fill(operator('com.microsoft.GatedRMSNorm', { inputs, attributes: { epsilon: eps } }), y);
    },

    async softmax({ x, y }, { rows, cols, scale }): Promise<void> {
      const scaled = await operator('Mul', { inputs: [floats(x, [rows, cols]), floats([scale], [])] });
      await fill(operator('Softmax', { inputs: scaled }), y);
    },

    activation: {
      accepts: { curve: CURVES },
      run: ({ x, y }, { count, curve, slope }) => fill(applyCurve(floats(x, [count]), curve, slope), y),
    },

    argmax({ x, index }, { rows, cols }): Promise<void> {
      return fill(operator('ArgMax', { inputs: [floats(x, [rows, cols])], attributes: { axis: 1n } }), index);
    },

    top_k: {
      supports: ({ cols, k, has_lengths }) => (k <= cols && !has_lengths) || 'TopK takes whole rows of k or more',
      async run({ x, indices }, { rows, cols, k }): Promise<void> {
        const [, chosen] = await operator('TopK', { inputs: [floats(x, [rows, cols]), longs([k])], outputs: 2 });
        indices.set(numbersOf(chosen));
      },
    },

    short_conv({ x, weight, state, y }, { tokens, channels, width }): Promise<void> {
      const past = floats(state, [1, width - 1, channels]);
      const inputs = [floats(x, [1, tokens, channels]), floats(weight, [channels, 1, width]), undefined, past];
      const call = { inputs, attributes: { channels_last: 1n }, outputs: 2 };
      return fill(operator('com.microsoft.CausalConvWithState', call), y, state);
    },

    delta_gates({ a, b, rate, dt_bias, log_decay, beta }, { tokens, heads, rate_form }): Promise<void> {
      const decayScale = Array.from(rate, (value) => (rate_form === 'log' ? -Math.exp(value) : value));
      const shape = [1, tokens, heads];
      const inputs = [floats(a, shape), floats(dt_bias, [heads]), floats(decayScale, [heads]), floats(b, shape)];
      return fill(operator('com.microsoft.LinearAttentionGate', { inputs, outputs: 2 }), log_decay, beta);
    },

    gated_delta_rule: {
      supports: ({ head_order }) => head_order === 'grouped' || 'LinearAttention shares a key head among neighbours',
      run(
        { q, k, v, log_decay, beta, state, y },
        { tokens, key_heads, value_heads, key_dim, value_dim, scale },
      ): Promise<void> {
        const perToken = (values: Float32Array): Tensor => floats(values, [1, tokens, values.length / tokens]);
        const past = floats(state, [1, value_heads, key_dim, value_dim]);
        const inputs = [perToken(q), perToken(k), perToken(v), past, perToken(log_decay), perToken(beta)];
        const attributes = {
          update_rule: 'gated_delta',
          q_num_heads: BigInt(key_heads),
          kv_num_heads: BigInt(value_heads),
          scale,
        };
        return fill(operator('com.microsoft.LinearAttention', { inputs, attributes, outputs: 2 }), y, state);
      },
    },
  },
});
