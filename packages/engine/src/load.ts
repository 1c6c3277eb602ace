import type { Checkpoint } from '@opdiff/checkpoints/checkpoint';
import { UsageError } from '@opdiff/harness/errors';
import type { ModelConfig } from './config/config.ts';
import { ggufArchitecture, ggufConfig } from './config/gguf.ts';
import { huggingFaceConfig } from './config/huggingface.ts';
import { type Packing, packingOf } from './config/packing.ts';
import { Settings } from './config/settings.ts';
import { Model } from './model.ts';
import { checkpointStore } from './weights/checkpoint-store.ts';
import { withExpertsApart } from './weights/expert-stacks.ts';
import { ggufName, ROPE_DIVISORS } from './weights/gguf-names.ts';
import { huggingFaceLayout } from './weights/huggingface-layout.ts';
import { refuseLeftovers } from './weights/leftovers.ts';
import { llamaCppMetadata, storedSpelling } from './weights/ollama.ts';

function storedModel(
  checkpoint: Checkpoint,
  name: string,
  config: ModelConfig,
  rename: (name: string) => string,
  packing?: Packing,
): Model {
  const used = new Set<string>();
  const model = new Model(name, config, checkpointStore(checkpoint, rename, used, packing));
  refuseLeftovers(checkpoint, used, packing !== undefined);
  return model;
}

function huggingFaceModel(folder: Checkpoint, name: string): Model {
  const settings = new Settings(folder.config, `${folder.path}/config.json`);
  const config = huggingFaceConfig(settings);
  const { modelOptConfig: apart } = folder;
  const packing = packingOf(settings, apart && new Settings(apart, `${folder.path}/hf_quant_config.json`));
  const checkpoint = config.family === 'deepseek_v4' ? folder : withExpertsApart(folder, config);
  const { tied, normOffset, rename } = huggingFaceLayout(checkpoint, config);
  return storedModel(checkpoint, name, { ...config, tied, normOffset }, rename, packing);
}

function ggufModel(checkpoint: Checkpoint, name: string): Model {
  const metadata = new Settings(llamaCppMetadata(checkpoint), checkpoint.path);
  // Another architecture may have no embedding, and is the likelier mistake.
  ggufArchitecture(metadata);
  const embedding = checkpoint.describe('token_embd.weight');
  if (embedding === undefined) throw new UsageError(`${checkpoint.path}: tensor "token_embd.weight" is missing`);
  const names = checkpoint.names();
  const holds = (end: string): boolean => names.some((tensor) => tensor.startsWith('blk.') && tensor.endsWith(end));
  const config = ggufConfig(metadata, {
    vocab: embedding.shape[0],
    tied: !names.includes('output.weight'),
    qkvBias: holds('.attn_q.bias'),
    outputBias: holds('.attn_output.bias'),
    ffnBias: holds('.ffn_up.bias'),
    ropeDivisors: names.includes(ROPE_DIVISORS),
  });
  const spelling = storedSpelling(checkpoint);
  const rename = (tensor: string): string => spelling(ggufName(config.family, tensor));
  return storedModel(withExpertsApart(checkpoint, config), name, config, rename);
}

/** Checks the config and every tensor's name, shape and type, and reads no weight. The checkpoint must stay open. */
export function checkpointModel(checkpoint: Checkpoint, name = checkpoint.path): Model {
  return checkpoint.format === 'gguf' ? ggufModel(checkpoint, name) : huggingFaceModel(checkpoint, name);
}
