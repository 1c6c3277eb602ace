/** The ways to stretch a rope over a longer context, as config.json and GGUF spell them. */
import type { RopeConfig } from './config.ts';
import { isTruncated, ropeType, yarnGain } from './rope.ts';
import type { Settings } from './settings.ts';

type Stretch = Pick<RopeConfig, 'scaling' | 'gain'>;

const ORIGINAL_CONTEXT = 'original_max_position_embeddings';

/** As in transformers, the key outside the rope's section wins. */
function originalContext(settings: Settings, rope: Settings): number {
  const holder = [settings, rope].find((place) => place.has(ORIGINAL_CONTEXT));
  return (holder ?? rope).real(ORIGINAL_CONTEXT, holder ? undefined : settings.context('max_position_embeddings'));
}

function llama3(settings: Settings, rope: Settings): Stretch {
  const [slowTurns, fastTurns] = [rope.real('low_freq_factor'), rope.real('high_freq_factor')];
  if (fastTurns <= slowTurns) {
    throw rope.error('high_freq_factor', `is ${fastTurns}, but it must exceed "low_freq_factor" (${slowTurns})`);
  }
  const context = originalContext(settings, rope);
  return { scaling: { kind: 'llama3', factor: rope.real('factor'), originalContext: context, fastTurns, slowTurns } };
}

function yarn(settings: Settings, rope: Settings): Stretch {
  const context = originalContext(settings, rope);
  const factor = rope.raw('factor') === null ? settings.real('max_position_embeddings') / context : rope.real('factor');
  // transformers takes a 0 for a key that is left out.
  const optional = (key: string): number => rope.real(key, 0, '0 or more');
  const [over, under] = [optional('mscale'), optional('mscale_all_dim')];
  const usualGain = over && under ? yarnGain(factor, over) / yarnGain(factor, under) : yarnGain(factor);
  return {
    scaling: {
      kind: isTruncated(rope) ? 'yarn' : 'yarn_untruncated',
      factor,
      originalContext: context,
      fastTurns: optional('beta_fast') || 32,
      slowTurns: optional('beta_slow') || 1,
    },
    gain: rope.real('attention_factor', usualGain),
  };
}

/** `rope` is the section `rope_scaling` or `rope_parameters` of `settings`. */
export function huggingFaceScaling(settings: Settings, rope: Settings): Stretch {
  const type = ropeType(rope, ['linear', 'llama3', 'yarn']);
  if (type === 'default') return {};
  if (type === 'linear') return { scaling: { kind: 'linear', factor: rope.real('factor') } };
  return type === 'yarn' ? yarn(settings, rope) : llama3(settings, rope);
}

/** Llama 3's scaling has no keys: a tensor holds its divisors. */
export function ggufScaling(settings: Settings): Stretch {
  const rope = settings.under('rope.scaling');
  // llama.cpp scales cos and sin by this, whatever the type.
  rope.only('attn_factor', 1);
  // With a factor and no type, llama.cpp scales linearly.
  const type = rope.oneOf('type', ['none', 'linear', 'yarn'], 'linear');
  const factor = settings.real(settings.spelling('rope.scaling.factor', 'rope.scale_linear'), 0, '0 or more') || 1;
  if (type === 'none' || factor === 1) return {};
  if (type === 'linear') return { scaling: { kind: type, factor } };
  // Converters write these, but not every build of llama.cpp reads them.
  rope.only('yarn_beta_fast', 32);
  rope.only('yarn_beta_slow', 1);
  rope.only('yarn_ext_factor', -1, 1);
  rope.only('yarn_attn_factor', 1);
  rope.only('yarn_log_multiplier', 0);
  const context = rope.real('original_context_length', settings.context('context_length'));
  return {
    scaling: { kind: type, factor, originalContext: context, fastTurns: 32, slowTurns: 1 },
    gain: yarnGain(factor),
  };
}
