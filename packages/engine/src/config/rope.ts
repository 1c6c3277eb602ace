import type { Rope, Yarn } from './config.ts';
import type { Settings } from './settings.ts';

/** The rope's own keys, under their newer or their older name. */
export function ropeSection(settings: Settings): Settings {
  return settings.section(settings.spelling('rope_scaling', 'rope_parameters'));
}

export function ropeType<const Type extends string>(rope: Settings, valid: readonly Type[]): Type | 'default' {
  return rope.oneOf(rope.spelling('type', 'rope_type'), ['default', ...valid], 'default');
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
function yarnRamp({ dims, theta }: Rope, { originalContext, betaFast, betaSlow }: Yarn): (pair: number) => number {
  const pairTurning = (turns: number): number =>
    (dims * Math.log(originalContext / (2 * Math.PI * turns))) / (2 * Math.log(theta));
  const low = Math.max(Math.floor(pairTurning(betaFast)), 0);
  const high = Math.min(Math.ceil(pairTurning(betaSlow)), dims - 1);
  return (pair) => Math.min(Math.max((pair - low) / (high - low || 0.001), 0), 1);
}

/** The angle by which each pair turns from one position to the next. */
export function frequencies(rope: Rope): Float32Array {
  const { dims, theta, yarn } = rope;
  const ramp = yarn ? yarnRamp(rope, yarn) : (): number => 0;
  return Float32Array.from({ length: dims / 2 }, (_, pair) => {
    const slowed = ramp(pair);
    return theta ** ((-2 * pair) / dims) * (1 - slowed + slowed / (yarn?.factor ?? 1));
  });
}
