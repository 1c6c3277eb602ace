import type { Checkpoint } from '@opdiff/checkpoints/checkpoint';
import { UsageError } from '@opdiff/harness/errors';
import { ggufConfig, ggufFamily } from './config/gguf.ts';
import { huggingFaceConfig } from './config/huggingface.ts';
import { Settings } from './config/settings.ts';
import { Model } from './model.ts';
import { CheckpointStore } from './weights/checkpoint-store.ts';
import { ggufName } from './weights/gguf-names.ts';

/** What stands for `model.`: in a text model, in one with other towers, and in one saved without its head. */
const PREFIXES = ['model.', 'model.language_model.', 'language_model.model.', ''];

/** transformers loads DeepSeek-V4 under names of its own, and changes only some of them back when it saves. */
function resavedDeepseekNames(published: string): string[] {
  const renamed = published
    .replace(/^embed\./, 'embed_tokens.')
    .replace(/^hc_head_/, 'hc_head.hc_')
    .replace('.attn.kv_norm.', '.attn.norm.');
  return [published, `model.${published}`, renamed, `model.${renamed}`];
}

/** Throws if a layer that runs has a tensor that it would silently go without, such as a bias or a scale. */
function refuseLeftovers(checkpoint: Checkpoint, store: CheckpointStore, model: Model, layerPrefix: string): Model {
  const matters = (name: string): boolean => {
    if (!name.startsWith(layerPrefix) || name.endsWith('rotary_emb.inv_freq')) return false;
    const inLayerThatRuns = Number.parseInt(name.slice(layerPrefix.length), 10) < model.layers.length;
    // A hashed layer may carry a routing bias that nothing reads.
    return inLayerThatRuns && /\.(bias|\w*scale\w*)$/.test(name) && !name.endsWith('ffn.gate.bias');
  };
  const leftover = store.unused().find((name) => matters(name) || name.startsWith('rope_f'));
  if (leftover === undefined) return model;
  throw new UsageError(
    `${checkpoint.path}: tensor "${leftover}" would change the maths, but the config has no use for it that opdiff implements`,
  );
}

function huggingFaceModel(checkpoint: Checkpoint, name: string): Model {
  const config = huggingFaceConfig(new Settings(checkpoint.config, `${checkpoint.path}/config.json`));
  const names = new Set(checkpoint.names());
  const usual = checkpoint.config.model_type === 'qwen3_5' ? PREFIXES[1] : PREFIXES[0];
  const prefix = PREFIXES.find((candidate) => names.has(`${candidate}embed_tokens.weight`)) ?? usual;
  const rename = (tensor: string): string => {
    if (config.family !== 'deepseek_v4') return tensor.replace(/^model\./, prefix);
    return resavedDeepseekNames(tensor).find((candidate) => names.has(candidate)) ?? tensor;
  };
  const store = new CheckpointStore(checkpoint, rename);
  const isPublishedDeepseek = config.family === 'deepseek_v4' && names.has('embed.weight');
  const layerPrefix = isPublishedDeepseek ? 'layers.' : `${prefix}layers.`;
  return refuseLeftovers(checkpoint, store, new Model(name, config, store), layerPrefix);
}

function ggufModel(checkpoint: Checkpoint, name: string): Model {
  const metadata = new Settings(checkpoint.config, checkpoint.path);
  const family = ggufFamily(metadata);
  const embedding = checkpoint.describe('token_embd.weight');
  if (embedding === undefined) throw new UsageError(`${checkpoint.path}: tensor "token_embd.weight" is missing`);
  const facts = { vocab: embedding.shape[0], tied: checkpoint.describe('output.weight') === undefined };
  const store = new CheckpointStore(checkpoint, (tensor) => ggufName(family, tensor));
  return refuseLeftovers(checkpoint, store, new Model(name, ggufConfig(metadata, facts), store), 'blk.');
}

/** Checks the config and every tensor's name, shape and type, and reads no weight. The checkpoint must stay open. */
export function checkpointModel(checkpoint: Checkpoint, name = checkpoint.path): Model {
  return checkpoint.format === 'gguf' ? ggufModel(checkpoint, name) : huggingFaceModel(checkpoint, name);
}
