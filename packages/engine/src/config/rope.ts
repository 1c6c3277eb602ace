import type { RopeConfig, Yarn } from './config.ts';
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

/** How much of each pair's frequency YaRN divides by its factor: none for fast pairs, all for slow ones. */
function yarnRamp(
  { dims, theta }: RopeConfig,
  { originalContext, betaFast, betaSlow }: Yarn,
): (pair: number) => number {
  const pairTurning = (turns: number): number =>
    (dims * Math.log(originalContext / (2 * Math.PI * turns))) / (2 * Math.log(theta));
  const low = Math.max(Math.floor(pairTurning(betaFast)), 0);
  const high = Math.min(Math.ceil(pairTurning(betaSlow)), dims - 1);
  return (pair) => Math.min(Math.max((pair - low) / (high - low || 0.001), 0), 1);
}

/** The angle by which each pair turns from one position to the next. */
export function frequencies(rope: RopeConfig): Float32Array {
  const { dims, theta, yarn, stillPairs } = rope;
  const ramp = yarn ? yarnRamp(rope, yarn) : (): number => 0;
  return Float32Array.from({ length: dims / 2 }, (_, pair) => {
    if (stillPairs?.includes(pair)) return 0;
    const slowed = ramp(pair);
    return theta ** ((-2 * pair) / dims) * (1 - slowed + slowed / (yarn?.factor ?? 1));
  });
}
