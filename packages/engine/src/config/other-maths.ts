import type { Settings } from './settings.ts';

/** transformers' classes that run the causal decoder, with or without the head. */
const CAUSAL_CLASSES = {
  lfm2: ['Lfm2ForCausalLM', 'Lfm2Model'],
  lfm2_moe: ['Lfm2MoeForCausalLM', 'Lfm2MoeModel'],
  lfm2_vl: ['Lfm2VlForConditionalGeneration', 'Lfm2VlModel'],
  llama: ['LlamaForCausalLM', 'LlamaModel'],
  qwen2: ['Qwen2ForCausalLM', 'Qwen2Model'],
  qwen3: ['Qwen3ForCausalLM', 'Qwen3Model'],
  qwen3_moe: ['Qwen3MoeForCausalLM', 'Qwen3MoeModel'],
  qwen3_5: ['Qwen3_5ForCausalLM', 'Qwen3_5ForConditionalGeneration', 'Qwen3_5Model', 'Qwen3_5TextModel'],
  qwen3_5_moe: [
    'Qwen3_5MoeForCausalLM',
    'Qwen3_5MoeForConditionalGeneration',
    'Qwen3_5MoeModel',
    'Qwen3_5MoeTextModel',
  ],
  deepseek_v4: ['DeepseekV4ForCausalLM', 'DeepseekV4Model'],
};

export type FamilyName = keyof typeof CAUSAL_CLASSES;

/** Encoders, classifiers and draft models keep a family's `model_type` and tensors. Only their class tells. */
function refuseOtherClass(settings: Settings, key: string, name: string, family: FamilyName): void {
  const known = CAUSAL_CLASSES[family];
  // `auto_map` puts a module before the class, and sharded training `FSDP`. Case varies, as in `LFM2ForCausalLM`.
  const bare = name.replace(/^(.*\.)?(FSDP)?/, '').toLowerCase();
  if (known.some((candidate) => candidate.toLowerCase() === bare)) return;
  const problem = `names ${JSON.stringify(name.slice(0, 200))}, which opdiff does not implement`;
  throw settings.error(key, `${problem}. It runs causal language models: ${known.join(', ')}`);
}

/** Throws for what any family's config.json may hold that would change the maths. */
export function refuseOtherMaths(settings: Settings, family: FamilyName): void {
  for (const name of settings.names('architectures')) refuseOtherClass(settings, 'architectures', name, family);
  const ownCode = settings.section('auto_map');
  for (const key of ['AutoModel', 'AutoModelForCausalLM']) {
    const name = ownCode.raw(key);
    if (typeof name === 'string') refuseOtherClass(ownCode, key, name, family);
  }
  // MLX runs the code in this file in place of its own.
  settings.only('model_file');
  settings.only('is_causal', true);
  // MLX and nanotron then turn neighbours together, and transformers does not.
  for (const key of ['rope_traditional', 'rope_interleaved']) settings.only(key, false);
  for (const key of ['use_sliding_window', 'use_bidirectional_attention']) settings.only(key, false);
  if (family !== 'llama') settings.only('mlp_bias', false);
  if (family !== 'llama' && !family.startsWith('qwen')) settings.only('attention_bias', false);
  settings.only('hidden_act', 'silu');
  if (settings.hasEntries('per_layer_config')) settings.only('per_layer_config');
  // MLX's own formats.
  settings.only('quantization');
}
