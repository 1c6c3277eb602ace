import type { Checkpoint } from '@opdiff/checkpoints/checkpoint';
import { UsageError } from '@opdiff/harness/errors';
import type { ModelConfig } from '../config/config.ts';

const MLX_PREFIX = 'language_model.model.';
/** What stands for `model.`: in a text model, in one with other towers, in MLX's, and in one saved without its head. */
const PREFIXES = ['model.', 'model.language_model.', MLX_PREFIX, ''];

/** How a folder stores its model. The tensors tell this, where the config is silent or wrong. */
export interface FolderLayout extends Pick<ModelConfig, 'tied' | 'normOffset'> {
  /** From the name that a family asks for to the one in the folder. */
  rename(name: string): string;
}

/** transformers loads DeepSeek-V4 under names of its own, and changes only some of them back when it saves. */
function deepseekSpellings(published: string): string[] {
  const renamed = published
    .replace(/^embed\./, 'embed_tokens.')
    .replace(/^head\./, 'lm_head.')
    .replace(/^hc_head_/, 'hc_head.hc_')
    .replace('.attn.kv_norm.', '.attn.norm.');
  return [published, `model.${published}`, renamed, `model.${renamed}`];
}

function decoderSpellings(name: string, prefix: string): string[] {
  return name.startsWith('model.') ? [name.replace('model.', prefix)] : [name, `language_model.${name}`];
}

/**
 * MLX adds Qwen3.5's 1 to the norm weights when it converts, and no key says so. It also turns the convolution taps
 * from [C, 1, K] to [C, K, 1], which moves no byte, and by that it knows its own folders.
 */
function normsHoldOffset(checkpoint: Checkpoint, prefix: string): boolean {
  const taps = checkpoint
    .names()
    .filter((name) => name.startsWith(`${prefix}layers.`) && name.endsWith('.linear_attn.conv1d.weight'))
    .map((name) => ({ name, shape: checkpoint.describe(name)?.shape ?? [] }));
  if (taps.length === 0) return prefix === MLX_PREFIX;
  const isMlx = taps[0].shape[2] === 1;
  const odd = taps.find(({ shape }) => shape.length !== 3 || shape[isMlx ? 2 : 1] !== 1);
  if (odd === undefined) return isMlx;
  throw new UsageError(
    `${checkpoint.path}: tensor "${odd.name}" has shape [${odd.shape.join(', ')}]. All layers must have [C, 1, K], ` +
      'as in transformers, or all [C, K, 1], as in MLX: that tells whether the norm weights hold their 1 already',
  );
}

function refuseMlxExperts(checkpoint: Checkpoint): void {
  const stacked = checkpoint.names().find((name) => name.includes('.switch_mlp.'));
  if (stacked === undefined) return;
  throw new UsageError(
    `${checkpoint.path}: tensor "${stacked}" holds experts in MLX's layout, which opdiff does not read. ` +
      'Use the checkpoint that it was converted from',
  );
}

export function huggingFaceLayout(checkpoint: Checkpoint, config: ModelConfig): FolderLayout {
  const names = new Set(checkpoint.names());
  const isDeepseek = config.family === 'deepseek_v4';
  refuseMlxExperts(checkpoint);
  const holds = (start: string): boolean => checkpoint.names().some((name) => name.startsWith(start));
  const usual = /^(qwen3_5(_moe)?|lfm2_vl)$/.test(String(checkpoint.config.model_type)) ? PREFIXES[1] : PREFIXES[0];
  const prefix =
    PREFIXES.find((candidate) => names.has(`${candidate}embed_tokens.weight`)) ??
    PREFIXES.find((candidate) => holds(`${candidate}layers.`)) ??
    usual;
  const stored = (name: string): string => {
    const spellings = isDeepseek ? deepseekSpellings(name) : decoderSpellings(name, prefix);
    return spellings.find((spelling) => names.has(spelling)) ?? spellings[0];
  };
  const embedding = stored(isDeepseek ? 'embed.weight' : 'model.embed_tokens.weight');
  const head = stored(isDeepseek ? 'head.weight' : 'lm_head.weight');
  // As in transformers: the flag only fills in whichever of the two matrices is left out.
  const onlyHead = config.tied && names.has(head) && !names.has(embedding);
  return {
    tied: onlyHead || (config.tied && !names.has(head)),
    normOffset: config.family === 'qwen3_5' && normsHoldOffset(checkpoint, prefix) ? 0 : config.normOffset,
    rename: (name) => (onlyHead && stored(name) === embedding ? head : stored(name)),
  };
}
