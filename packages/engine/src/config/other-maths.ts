import type { ModelConfig } from './config.ts';
import type { Settings } from './settings.ts';

type FamilyName = ModelConfig['family'];

/** transformers' classes that run the causal decoder, with or without the head. */
const CAUSAL_CLASSES: Readonly<Record<FamilyName, readonly string[]>> = {
  lfm2: ['Lfm2ForCausalLM', 'Lfm2Model'],
  qwen3: ['Qwen3ForCausalLM', 'Qwen3Model'],
  qwen3_5: ['Qwen3_5ForCausalLM', 'Qwen3_5ForConditionalGeneration', 'Qwen3_5Model', 'Qwen3_5TextModel'],
  deepseek_v4: ['DeepseekV4ForCausalLM', 'DeepseekV4Model'],
};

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
  for (const key of ['attention_bias', 'mlp_bias', 'use_sliding_window', 'use_bidirectional_attention']) {
    settings.only(key, false);
  }
  settings.only('hidden_act', 'silu');
  if (settings.hasEntries('per_layer_config')) settings.only('per_layer_config');
  settings.only('quantization_config');
  // MLX's name for it.
  settings.only('quantization');
}
