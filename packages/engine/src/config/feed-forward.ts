/** Each layer's feed-forward, from a config.json. The defaults are those of transformers. */
import type { DenseFfn, ExpertsFfn, FeedForward } from './config.ts';
import type { Settings } from './settings.ts';

export function dense(width: number, bias = false): DenseFfn {
  return { kind: 'dense', width, bias };
}

type ExpertSizes = Pick<ExpertsFfn, 'count' | 'picks' | 'width'>;

/** Qwen's router, from which the others differ in a few fields. */
export function softmaxExperts(sizes: ExpertSizes): ExpertsFfn {
  return { kind: 'experts', ...sizes, scoring: 'softmax', bias: false, renormalize: true, scale: 1 };
}

function experts(settings: Settings, defaults: ExpertSizes, countKey = 'num_experts'): ExpertsFfn {
  const count = settings.size(countKey, defaults.count);
  const picks = settings.size('num_experts_per_tok', defaults.picks);
  if (picks > count) throw settings.error('num_experts_per_tok', `is ${picks}, but "${countKey}" is only ${count}`);
  return softmaxExperts({ count, picks, width: settings.size('moe_intermediate_size', defaults.width) });
}

export function qwen3MoeFfn(settings: Settings, layer: number): FeedForward {
  const countKey = settings.spelling('num_local_experts', 'num_experts');
  if (settings.has('num_experts')) settings.only('num_local_experts', settings.raw('num_experts'));
  const isDense =
    settings.raw(countKey) === 0 ||
    (settings.has('mlp_only_layers') && settings.sizes('mlp_only_layers').includes(layer)) ||
    (layer + 1) % settings.size('decoder_sparse_step', 1) !== 0;
  if (isDense) return dense(settings.size('intermediate_size', 6144));
  return {
    ...experts(settings, { count: 128, picks: 8, width: 768 }, countKey),
    renormalize: settings.flag('norm_topk_prob', false),
  };
}

export function qwen35MoeFfn(settings: Settings): FeedForward {
  // Some engines read these keys of Qwen3-MoE here too, and transformers does not.
  settings.only('norm_topk_prob', true);
  settings.only('decoder_sparse_step', 1);
  if (settings.has('mlp_only_layers') && settings.sizes('mlp_only_layers').length > 0) settings.only('mlp_only_layers');
  return {
    ...experts(settings, { count: 256, picks: 8, width: 512 }),
    sharedWidth: settings.size('shared_expert_intermediate_size', 512),
  };
}

export function lfm2MoeFfn(settings: Settings, layer: number): FeedForward {
  if (layer < settings.size('num_dense_layers', 2, { min: 0 })) return dense(settings.size('intermediate_size', 7168));
  const renormalize = settings.flag('norm_topk_prob', true);
  return {
    ...experts(settings, { count: 32, picks: 4, width: 1792 }),
    scoring: 'sigmoid',
    bias: settings.flag('use_expert_bias', true),
    renormalize,
    eps: renormalize ? 1e-6 : undefined,
    scale: settings.real('routed_scaling_factor', 1),
  };
}
