import type { RopeInputs } from '@opdiff/ops/blocks/net';
import type { RampedScaling, RopeConfig } from './config.ts';
import type { Settings } from './settings.ts';

/** Reads the rope's keys under their older or newer name. Engines differ on which wins, so both must agree. */
export function readRopeSection<T>(settings: Settings, read: (section: Settings) => T): T {
  if (!settings.hasEntries('rope_scaling')) return read(settings.section('rope_parameters'));
  const older = read(settings.section('rope_scaling'));
  if (!settings.hasEntries('rope_parameters')) return older;
  if (JSON.stringify(read(settings.section('rope_parameters'))) === JSON.stringify(older)) return older;
  throw settings.error('rope_scaling', 'and "rope_parameters" describe different ropes. Keep only one of them');
}

export function ropeType<const Type extends string>(rope: Settings, valid: readonly Type[]): Type | 'default' {
  const types = ['default', ...valid] as const;
  const older = rope.oneOf('type', types, 'default');
  const type = rope.oneOf('rope_type', types, older);
  if (type === older || !rope.has('type')) return type;
  throw rope.error('rope_type', `is "${type}", but "type" beside it is "${older}". Keep only one of them`);
}

/** `key` is the one to blame if a head cannot turn that many channels. */
export function turnedChannels(settings: Settings, key: string, dims: number, headDim: number): number {
  if (dims >= 2 && dims <= headDim && dims % 2 === 0) return dims;
  throw settings.error(
    key,
    `makes rope turn ${dims} of a head's ${headDim} channels. That must be even, and 2 or more`,
  );
}

/** Whether YaRN's ramp starts and ends on whole pairs. transformers takes a null for false, not for the default. */
export function isTruncated(rope: Settings): boolean {
  return rope.raw('truncate') !== null && rope.flag('truncate', true);
}

/** YaRN's factor on cos and sin. */
export function yarnGain(factor: number, strength = 1): number {
  return 1 + 0.1 * strength * Math.log(Math.max(factor, 1));
}

function baseFrequency({ dims, theta }: RopeConfig, pair: number): number {
  return theta ** ((-2 * pair) / dims);
}

/** YaRN's ramp is linear in the pair's index, and Llama 3's in its number of turns. */
function ramp(rope: RopeConfig, { kind, originalContext, fastTurns, slowTurns }: RampedScaling, pair: number): number {
  if (kind === 'llama3') {
    return (fastTurns - (originalContext * baseFrequency(rope, pair)) / (2 * Math.PI)) / (fastTurns - slowTurns);
  }
  const [fast, slow] = [fastTurns, slowTurns].map(
    (turns) => (rope.dims * Math.log(originalContext / (2 * Math.PI * turns))) / (2 * Math.log(rope.theta)),
  );
  const low = Math.max(kind === 'yarn' ? Math.floor(fast) : fast, 0);
  const high = Math.min(kind === 'yarn' ? Math.ceil(slow) : slow, rope.dims - 1);
  return (pair - low) / (high - low || 0.001);
}

/** What scaling leaves of a pair's frequency. */
export function slowdown(rope: RopeConfig, pair: number): number {
  const { scaling } = rope;
  if (scaling === undefined) return 1;
  const slowed = scaling.kind === 'linear' ? 1 : Math.min(Math.max(ramp(rope, scaling, pair), 0), 1);
  return 1 - slowed + slowed / scaling.factor;
}

/** The scaling as params of the op, whose YaRN brings its own gain. */
export function scalingParams({ scaling, gain = 1, stillPairs, storedDivisors }: RopeConfig): RopeInputs['scaled'] {
  if (scaling === undefined || stillPairs || storedDivisors) return undefined;
  const { kind: frequencies, factor } = scaling;
  if (scaling.kind === 'linear') return { frequencies, factor };
  const { originalContext: original_context, fastTurns, slowTurns } = scaling;
  return frequencies === 'llama3'
    ? { frequencies, factor, original_context, high_freq_factor: fastTurns, low_freq_factor: slowTurns }
    : {
        frequencies,
        factor,
        original_context,
        beta_fast: fastTurns,
        beta_slow: slowTurns,
        gain: gain / yarnGain(factor),
      };
}

/** The angle by which each pair turns from one position to the next. */
export function frequencies(rope: RopeConfig, divisors?: ArrayLike<number>): Float32Array {
  return Float32Array.from({ length: rope.dims / 2 }, (_, pair) =>
    rope.stillPairs?.includes(pair) ? 0 : (baseFrequency(rope, pair) * slowdown(rope, pair)) / (divisors?.[pair] ?? 1),
  );
}
