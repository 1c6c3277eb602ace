/** Where the GGUF files that Ollama converts differ from llama.cpp's. */

import type { Checkpoint } from '@opdiff/checkpoints/checkpoint';

/** Ollama drops the suffix of Qwen3.5's time-step bias, and gives LFM2's final norm the name that others have. */
function ollamaName(name: string): string {
  return name === 'token_embd_norm.weight' ? 'output_norm.weight' : name.replace(/\.ssm_dt\.bias$/, '.ssm_dt');
}

/** From llama.cpp's name of a tensor to the one that this file has for it. */
export function storedSpelling(checkpoint: Checkpoint): (name: string) => string {
  const names = new Set(checkpoint.names());
  return (name) => (!names.has(name) && names.has(ollamaName(name)) ? ollamaName(name) : name);
}

/** The file's metadata, with what Ollama says in another way put as llama.cpp does. */
export function llamaCppMetadata(checkpoint: Checkpoint): Checkpoint['config'] {
  const { config } = checkpoint;
  const architecture = String(config['general.architecture']);
  if (architecture.startsWith('lfm2') && checkpoint.describe('output_norm.weight') !== undefined) {
    // Ollama has written the config's nominal width here, and itself goes by the tensors.
    const width = checkpoint.describe('blk.0.ffn_gate.weight')?.shape[0];
    return width === undefined ? config : { ...config, [`${architecture}.feed_forward_length`]: width };
  }
  const kvHeads = config[`${architecture}.attention.head_count_kv`];
  if (architecture.startsWith('qwen35') && Array.isArray(kvHeads) && kvHeads.includes(0)) {
    return { [`${architecture}.attention.recurrent_layers`]: kvHeads.map((heads) => heads === 0), ...config };
  }
  return config;
}
