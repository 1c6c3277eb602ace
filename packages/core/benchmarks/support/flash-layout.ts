// The names, types and shapes of DeepSeek-V4-Flash as it is published.

export const ELEMENT_BYTES = { BF16: 2, F32: 4, I64: 8, I8: 1, F8_E4M3: 1, F8_E8M0: 1 };

export interface Entry {
  readonly name: string;
  readonly dtype: keyof typeof ELEMENT_BYTES;
  readonly shape: readonly number[];
}

const [VOCAB, HIDDEN, LAYERS, HASHED, EXPERTS, PICKS, WIDTH] = [129_280, 4096, 43, 3, 256, 6, 2048];
/** The last entry is for the layer that predicts a second token. */
const RATIOS = Array.from({ length: LAYERS + 1 }, (_, layer) =>
  layer < 2 || layer === LAYERS ? 0 : [4, 128][layer % 2],
);

export const CONFIG = {
  model_type: 'deepseek_v4',
  architectures: ['DeepseekV4ForCausalLM'],
  vocab_size: VOCAB,
  hidden_size: HIDDEN,
  num_hidden_layers: LAYERS,
  num_hash_layers: HASHED,
  num_nextn_predict_layers: 1,
  num_key_value_heads: 1,
  n_routed_experts: EXPERTS,
  num_experts_per_tok: PICKS,
  moe_intermediate_size: WIDTH,
  compress_ratios: RATIOS,
  max_position_embeddings: 1_048_576,
  rope_scaling: { type: 'yarn', factor: 16, original_max_position_embeddings: 65_536, beta_fast: 32, beta_slow: 1 },
  expert_dtype: 'fp4',
  quantization_config: {
    quant_method: 'fp8',
    fmt: 'e4m3',
    scale_fmt: 'ue8m0',
    activation_scheme: 'dynamic',
    weight_block_size: [128, 128],
  },
};

const bf16 = (name: string, ...shape: number[]): Entry => ({ name: `${name}.weight`, dtype: 'BF16', shape });
const f32 = (name: string, ...shape: number[]): Entry => ({ name, dtype: 'F32', shape });
const fp8 = (name: string, rows: number, cols: number): Entry[] => [
  { name: `${name}.weight`, dtype: 'F8_E4M3', shape: [rows, cols] },
  { name: `${name}.scale`, dtype: 'F8_E8M0', shape: [rows / 128, cols / 128] },
];
const fp4 = (name: string, rows: number, cols: number): Entry[] => [
  { name: `${name}.weight`, dtype: 'I8', shape: [rows, cols / 2] },
  { name: `${name}.scale`, dtype: 'F8_E8M0', shape: [rows, cols / 32] },
];

function under(prefix: string, entries: readonly Entry[]): Entry[] {
  return entries.map((entry) => ({ ...entry, name: `${prefix}.${entry.name}` }));
}

function hyper(name: string, count: number, scales: number): Entry[] {
  return [f32(`${name}_fn`, count, 4 * HIDDEN), f32(`${name}_base`, count), f32(`${name}_scale`, scales)];
}

function compressor(ratio: number, size: number): Entry[] {
  const rows = ratio === 4 ? 2 * size : size;
  const entries = [bf16('wkv', rows, HIDDEN), bf16('wgate', rows, HIDDEN), f32('ape', ratio, rows), bf16('norm', size)];
  return ratio === 0 ? [] : under('compressor', entries);
}

function attention(ratio: number): Entry[] {
  const indexer = [...fp8('wq_b', 8192, 1024), bf16('weights_proj', 64, HIDDEN), ...compressor(4, 128)];
  return [
    ...fp8('wq_a', 1024, HIDDEN),
    ...fp8('wq_b', 32_768, 1024),
    ...fp8('wkv', 512, HIDDEN),
    ...fp8('wo_a', 8192, HIDDEN),
    ...fp8('wo_b', HIDDEN, 8192),
    bf16('q_norm', 1024),
    bf16('kv_norm', 512),
    f32('attn_sink', 64),
    ...compressor(ratio, 512),
    ...(ratio === 4 ? under('indexer', indexer) : []),
  ];
}

function expert(format: typeof fp8): Entry[] {
  return [...format('w1', WIDTH, HIDDEN), ...format('w3', WIDTH, HIDDEN), ...format('w2', HIDDEN, WIDTH)];
}

function layer(index: number): Entry[] {
  const table: Entry = { name: 'ffn.gate.tid2eid', dtype: 'I64', shape: [VOCAB, PICKS] };
  return [
    bf16('attn_norm', HIDDEN),
    bf16('ffn_norm', HIDDEN),
    ...hyper('hc_attn', 24, 3),
    ...hyper('hc_ffn', 24, 3),
    ...under('attn', attention(RATIOS[index])),
    bf16('ffn.gate', EXPERTS, HIDDEN),
    index < HASHED ? table : f32('ffn.gate.bias', EXPERTS),
    ...under('ffn.shared_experts', expert(fp8)),
    ...[...new Array(EXPERTS).keys()].flatMap((id) => under(`ffn.experts.${id}`, expert(fp4))),
  ];
}

/** The tensors of each of the 46 shards. */
export function shards(): Entry[][] {
  const ending = [bf16('norm', HIDDEN), ...hyper('hc_head', 4, 1)];
  const projections = ['e', 'h'].flatMap((x) => [...fp8(`${x}_proj`, HIDDEN, HIDDEN), bf16(`${x}norm`, HIDDEN)]);
  return [
    [bf16('embed', VOCAB, HIDDEN)],
    ...[...new Array(LAYERS).keys()].map((index) => under(`layers.${index}`, layer(index))),
    [bf16('head', VOCAB, HIDDEN), ...ending],
    under('mtp.0', [...layer(LAYERS), ...projections, ...ending]),
  ];
}
