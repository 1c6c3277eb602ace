import type { OpParams } from './op-types.ts';

/** The numbers from which our rope kernels compute scaled frequencies. Pair i starts from 2^(i · octavesPerPair). */
export interface Scaling {
  readonly octavesPerPair: number;
  /** The ramp is (v − start) / width, clamped, where v is that frequency or else i. */
  readonly byFrequency: boolean;
  readonly start: number;
  readonly width: number;
  /** The whole gain. */
  readonly gain: number;
}

/** Nothing if the frequencies are not scaled. */
export function scalingOf(params: OpParams<'rope'>): Scaling | undefined {
  const { frequencies, theta, rotary_dim, original_context, factor, gain } = params;
  if (frequencies === 'table' || frequencies === 'theta') return undefined;
  const octavesPerPair = (-2 * Math.log2(theta)) / rotary_dim;
  if (frequencies === 'linear') return { octavesPerPair, byFrequency: false, start: -1, width: 1, gain };
  const frequencyOf = (turns: number): number => (2 * Math.PI * turns) / original_context;
  if (frequencies === 'llama3') {
    const start = frequencyOf(params.high_freq_factor);
    return { octavesPerPair, byFrequency: true, start, width: frequencyOf(params.low_freq_factor) - start, gain };
  }
  const [fast, slow] = [params.beta_fast, params.beta_slow].map(
    (turns) => Math.log2(frequencyOf(turns)) / octavesPerPair,
  );
  const start = Math.max(frequencies === 'yarn' ? Math.floor(fast) : fast, 0);
  const end = Math.min(frequencies === 'yarn' ? Math.ceil(slow) : slow, rotary_dim - 1);
  const width = Math.max(end - start, 0.001);
  return { octavesPerPair, byFrequency: false, start, width, gain: gain * (1 + Math.log(factor) / 10) };
}
