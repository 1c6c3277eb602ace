import type { Checkpoint } from '@opdiff/checkpoints/checkpoint';
import { UsageError } from '@opdiff/harness/errors';

/** Rope tables, which engines compute anew, and the routing bias that a hashed layer may carry. */
const NEVER_READ = /\.rotary_emb\.|\.ffn\.gate\.bias$/;
/** With these an engine quantizes activations and caches. The model's maths is the same without. */
const ACTIVATION_SCALES = /[._](input|input_global|output|activation|q|k|v|kv|prob)_scale$/;
/** GGUF's factors for each rope frequency. */
const ROPE_FACTORS = /^rope_f/;
/** A tied head has no weight of its own, but may have a bias or a scale. */
const HEAD = /^(language_model\.)?(lm_head|head|output)\./;

/** The layer that a weight lies in, or else its module: `model.layers.3.` or `model.norm.`. */
function ownerOf(name: string): string {
  return /^(.*?\.)?(layers|blk)\.\d+\./.exec(name)?.[0] ?? name.replace(/weight$/, '');
}

/**
 * Throws if a layer or module that runs has a tensor that it would silently go without: a bias, a scale, a sink, an
 * adapter. Other towers, other heads and multi-token-prediction layers do not run.
 */
export function refuseLeftovers(checkpoint: Checkpoint, used: ReadonlySet<string>, isPacked = false): void {
  const owners = [...new Set([...used].filter((name) => name.endsWith('.weight')).map(ownerOf))];
  const matters = (name: string): boolean =>
    owners.some((owner) => name.startsWith(owner)) || HEAD.test(name) || ROPE_FACTORS.test(name);
  const isIgnored = (name: string): boolean => NEVER_READ.test(name) || (isPacked && ACTIVATION_SCALES.test(name));
  const leftover = checkpoint.names().find((name) => !used.has(name) && !isIgnored(name) && matters(name));
  if (leftover === undefined) return;
  throw new UsageError(
    `${checkpoint.path}: tensor "${leftover}" would change the maths, but the config has no use for it that opdiff implements`,
  );
}
