import type { DeepseekConfig, DeepseekLayer, RopeConfig, RopeScaling } from './config.ts';
import { isTruncated, readRopeSection, ropeType, turnedChannels } from './rope.ts';
import type { Settings } from './settings.ts';

type LayerKind = DeepseekLayer['kind'];

const LAYER_TYPES = {
  sliding_attention: 'sliding',
  compressed_sparse_attention: 'sparse',
  heavily_compressed_attention: 'heavy',
} as const;
const RATIOS = { 0: 'sliding', 4: 'sparse', 128: 'heavy' } as const;
/** Each round and each pick costs time or memory that no tensor's shape limits. */
const MAX_ITERATIONS = 10_000;
const MAX_PICKS = 65_536;

function layerKinds(settings: Settings, count: number): LayerKind[] {
  if (settings.has('layer_types')) {
    const types = Object.keys(LAYER_TYPES) as (keyof typeof LAYER_TYPES)[];
    return settings.perLayer('layer_types', count, types, { longer: true }).map((type) => LAYER_TYPES[type]);
  }
  if (settings.has('compress_ratios')) {
    return settings.perLayer('compress_ratios', count, [0, 4, 128], { longer: true }).map((ratio) => RATIOS[ratio]);
  }
  // As transformers fills it in: two heavy layers, then the two compressed kinds in turn.
  return Array.from({ length: count }, (_, layer) => (layer > 2 && layer % 2 === 1 ? 'sparse' : 'heavy'));
}

function hashedLayers(settings: Settings, count: number): boolean[] {
  if (settings.has('mlp_layer_types')) {
    return settings
      .perLayer('mlp_layer_types', count, ['hash_moe', 'moe'], { longer: true })
      .map((type) => type !== 'moe');
  }
  const hashed = settings.size('num_hash_layers', 3, { min: 0 });
  return Array.from({ length: count }, (_, layer) => layer < hashed);
}

function compressionRates(settings: Settings): Record<LayerKind, number> {
  const rates = settings.section('compress_rates');
  return {
    sliding: 0,
    sparse: settings.size('compress_rate_csa', rates.size('compressed_sparse_attention', 4)),
    heavy: settings.size('compress_rate_hca', rates.size('heavily_compressed_attention', 128)),
  };
}

/** `impliesUnscaled`: leaving `attention_factor` out means 1. Otherwise transformers derives it from `factor`. */
function yarnOf(rope: Settings, impliesUnscaled: boolean): RopeScaling | undefined {
  if (ropeType(rope, ['yarn']) === 'default') return undefined;
  rope.only('attention_factor', 1);
  if (rope.raw('attention_factor') === null || !(impliesUnscaled || rope.has('attention_factor'))) {
    throw rope.error('attention_factor', 'is not set, so YaRN would scale cos and sin. opdiff implements only 1');
  }
  rope.only('truncate', true);
  if (!isTruncated(rope)) throw rope.error('truncate', 'is null, which means false. opdiff implements only true');
  return {
    kind: 'yarn',
    factor: rope.real('factor'),
    originalContext: rope.real('original_max_position_embeddings'),
    fastTurns: rope.real('beta_fast', 32),
    slowTurns: rope.real('beta_slow', 1),
  };
}

function ropeDims(settings: Settings, own: Settings, headDim: number): number {
  const factorKey = 'partial_rotary_factor';
  const holder = [own, settings].find((place) => place.has(factorKey));
  if (holder) return turnedChannels(holder, factorKey, Math.floor(headDim * holder.real(factorKey)), headDim);
  const dimsKey = 'qk_rope_head_dim';
  return turnedChannels(settings, dimsKey, settings.size(dimsKey, Math.floor(headDim / 8)), headDim);
}

/** Sliding layers use `main`, and compressed ones `compress`. In the published spelling only the latter is scaled. */
function ropes(settings: Settings, section: Settings, headDim: number): { main: RopeConfig; compress: RopeConfig } {
  const theta = settings.real('rope_theta', 10_000);
  if (section.has('main') || section.has('compress')) {
    const read = (label: 'main' | 'compress'): RopeConfig => {
      if (!section.has(label)) throw section.error(label, 'is missing: "main" and "compress" go together');
      const own = section.section(label);
      // In this spelling transformers does not read `compress_rope_theta`.
      return {
        dims: ropeDims(settings, own, headDim),
        theta: own.real('rope_theta', theta),
        scaling: yarnOf(own, false),
      };
    };
    return { main: read('main'), compress: read('compress') };
  }
  const dims = ropeDims(settings, settings, headDim);
  return {
    main: { dims, theta },
    compress: { dims, theta: settings.real('compress_rope_theta', 160_000), scaling: yarnOf(section, true) },
  };
}

function layers(settings: Settings, headDim: number): DeepseekLayer[] {
  const count = settings.layerCount('num_hidden_layers', 43);
  const hashed = hashedLayers(settings, count);
  const rates = compressionRates(settings);
  const { main, compress } = readRopeSection(settings, (section) => ropes(settings, section, headDim));
  return layerKinds(settings, count).map((kind, layer) => ({
    kind,
    rate: rates[kind],
    rope: kind === 'sliding' ? main : compress,
    hashed: hashed[layer],
  }));
}

function experts(settings: Settings): DeepseekConfig['experts'] {
  settings.only('scoring_func', 'sqrtsoftplus');
  settings.only('norm_topk_prob', true);
  const count = settings.size(settings.spelling('num_local_experts', 'n_routed_experts'), 256);
  return {
    count,
    picks: settings.size('num_experts_per_tok', 6, { max: count }),
    width: settings.size(settings.spelling('moe_intermediate_size', 'intermediate_size'), 2048),
    scale: settings.real('routed_scaling_factor', 1.5),
    limit: settings.real('swiglu_limit', 10),
  };
}

export function deepseekConfig(settings: Settings): DeepseekConfig {
  settings.only('num_key_value_heads', 1);
  const heads = settings.size('num_attention_heads', 64);
  const headDim = settings.size('head_dim', 512);
  const outputGroups = settings.size('o_groups', 8);
  if ((heads * headDim) % outputGroups !== 0) {
    throw settings.error('o_groups', `is ${outputGroups}, which does not divide ${heads} heads of ${headDim}`);
  }
  return {
    family: 'deepseek_v4',
    vocab: settings.size('vocab_size', 129_280),
    hidden: settings.size('hidden_size', 4096),
    eps: settings.real('rms_norm_eps', 1e-6, '0 or more'),
    normOffset: 0,
    tied: settings.flag('tie_word_embeddings', false),
    context: settings.context('max_position_embeddings'),
    layers: layers(settings, headDim),
    heads,
    headDim,
    queryRank: settings.size('q_lora_rank', 1024),
    outputGroups,
    outputRank: settings.size('o_lora_rank', 1024),
    window: settings.size('sliding_window', 128),
    indexer: {
      heads: settings.size('index_n_heads', 64),
      headDim: settings.size('index_head_dim', 128),
      picks: settings.size('index_topk', 512, { max: MAX_PICKS }),
    },
    experts: experts(settings),
    hyper: {
      streams: settings.size('hc_mult', 4),
      iterations: settings.size('hc_sinkhorn_iters', 20, { max: MAX_ITERATIONS }),
      eps: settings.real('hc_eps', 1e-6, '0 or more'),
    },
  };
}
