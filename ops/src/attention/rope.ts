import type {
  FormulaCase,
  FormulaFamily,
  FormulaFault,
  FormulaInputs,
  FormulaParams,
  FormulaTensor,
} from '@opdiff/harness/spec';
import { CONVENTIONS, choice, convention, FormulaSpec, flag, real, size } from '@opdiff/harness/spec';
import { PROMPT } from '../bench-sizes.ts';
import { ROPE_CASES } from './rope.cases.ts';
import { ROPE_FAMILIES } from './rope.families.ts';
import { ROPE_FAULTS } from './rope.faults.ts';
import { SCALINGS, scalingProblem, YARNS } from './rope-frequencies.ts';
import { anglesOf, rotate } from './rope-turn.ts';

export type Params = FormulaParams<Rope>;

const WITH_AXES = { min: 0, drawUpTo: 24, added: true, when: { position_axes: ['sections', 'interleaved'] } } as const;

/** A param above zero, of these ways to compute the frequencies. */
function ofScalings(scalings: readonly string[], about: string, byDefault: number, draws: number[]) {
  return real(about, { default: byDefault, draws, range: 'positive', when: { frequencies: scalings } });
}

export class Rope extends FormulaSpec {
  readonly name = 'rope';
  readonly params = {
    tokens: size('tokens', { default: 5, drawUpTo: 20, typical: [1] }),
    heads: size('heads', { default: 3, drawUpTo: 9, typical: [8, 16] }),
    head_dim: size('elements of a head', {
      default: ({ rotary_dim = 0 }) => Math.max(64, rotary_dim),
      min: 2,
      drawUpTo: 136,
      typical: [64, 80, 96, 128, 256, 512],
    }),
    rotary_dim: size('elements of a head that turn', {
      default: ({ head_dim = 64 }) => head_dim - (head_dim % 2),
      min: 2,
      drawUpTo: 136,
      typical: [16, 64, 128],
    }),
    pairing: choice('pair i is (i, i + rotary_dim/2) or (2i, 2i + 1)', ['half', 'interleaved']),
    placement: choice('whether the first or the last elements of a head turn', ['head', 'tail']),
    inverse: flag('turn the other way', false),
    gain: real('multiplies the elements that turn', { default: 1, draws: [0.75, 1.2773] }),
    theta: real('the base of the frequencies', { default: 10000, draws: [100, 160000, 1e6, 1e7], range: 'positive' }),
    frequencies: convention(
      'inv_freq is any table; or a kernel may compute it, as f = theta^(−2i / rotary_dim) or scaled from that',
      ['table', 'theta', ...SCALINGS],
    ),
    factor: ofScalings(SCALINGS, 'what the slow frequencies are divided by', 4, [1.5, 8, 32]),
    original_context: ofScalings([...YARNS, 'llama3'], 'the context before scaling', 4096, [256, 8192, 32_768]),
    beta_fast: ofScalings(YARNS, 'pairs with more turns than this in the original context stay', 32, [8, 16]),
    beta_slow: ofScalings(YARNS, 'pairs with fewer turns than this are divided by factor', 1, [2, 4]),
    low_freq_factor: ofScalings(['llama3'], 'pairs with fewer turns than this are divided by factor', 1, [0.5, 2]),
    high_freq_factor: ofScalings(['llama3'], 'pairs with more turns than this stay', 4, [8, 32]),
    position_axes: convention(
      'a token has one position; or one each for time, height and width, which the pairs take in sections or in turn',
      ['one', 'sections', 'interleaved'],
    ),
    height_pairs: size("pairs that turn by the height: a config's mrope_section[1]", {
      default: 9,
      typical: [11, 20, 24],
      ...WITH_AXES,
    }),
    width_pairs: size('pairs that turn by the width: mrope_section[2]', {
      default: 7,
      typical: [10, 20, 24],
      ...WITH_AXES,
    }),
    position_order: convention('positions come in any order, or each follows the last along its axis', [
      'any',
      'consecutive',
    ]),
    act_type: CONVENTIONS.act_type,
    in_place: CONVENTIONS.in_place,
    strided: CONVENTIONS.strided,
  };
  readonly inputs = {
    x: ['tokens', 'heads', 'head_dim'],
    positions: {
      shape: ({ position_axes, tokens }: Params): Record<string, number> =>
        position_axes === 'one' ? { tokens } : { axes: 3, tokens },
      type: 'i32',
      padded: false,
    },
    inv_freq: { shape: ({ rotary_dim }: Params) => ({ pairs: rotary_dim / 2 }), type: 'f32' },
  } as const;

  compute(inputs: FormulaInputs<Rope>, params: Params): FormulaTensor {
    return rotate(inputs.x, anglesOf(inputs, params), params);
  }

  override readonly formula =
    'pair i turns by φ = positions[t] · inv_freq[i], negated if inverse: (a, b) → gain · (a cos φ − b sin φ, a sin φ + b cos φ); the other elements are copied. ' +
    'Scaled frequencies are inv_freq[i] = f · (1 − r + r / factor), with a ramp r clamped to [0, 1]. linear: r = 1. ' +
    'llama3: r = (high_freq_factor − original_context · f / 2π) / (high_freq_factor − low_freq_factor). ' +
    'yarn: r = (i − low) / max(high − low, 0.001), ' +
    'where low = max(⌊c(beta_fast)⌋, 0), high = min(⌈c(beta_slow)⌉, rotary_dim − 1) and ' +
    'c(β) = rotary_dim · ln(original_context / 2πβ) / (2 ln theta); and the kernel multiplies gain by 1 + 0.1 · ln factor. ' +
    'yarn_untruncated: the same without ⌊⌋ and ⌈⌉. ' +
    'With three axes, positions is [3, tokens]: time, height, width. ' +
    'sections: the last width_pairs pairs take the width, and the height_pairs before them the height. ' +
    'interleaved: pair i takes the height if i mod 3 = 1 and i < 3 · height_pairs, ' +
    'and the width if i mod 3 = 2 and i < 3 · width_pairs. All other pairs take the time';
  override readonly bound =
    'carried through the formula, with φ off by 6u·|φ| and never narrowed; on a GPU 8u·|φ|, and 2⁻¹¹ more for sin and cos; where a kernel computes the frequencies, also the error of the power, the ramp and the blend in f32';
  override readonly derives = [];
  override readonly families: Record<string, FormulaFamily<Rope>> = ROPE_FAMILIES;

  override readonly cases: FormulaCase<Rope>[] = ROPE_CASES;
  override readonly faults: FormulaFault<Rope>[] = ROPE_FAULTS;
  override readonly workload = { shapes: [{ tokens: PROMPT, heads: 16, head_dim: 128 }] };

  override honestVariants = async () => (await import('./rope.honest.ts')).ropeVariants;

  override problem(params: Params): string | undefined {
    const { head_dim, rotary_dim, position_axes, height_pairs, width_pairs } = params;
    if (rotary_dim % 2 !== 0) return `rotary_dim must be even, because elements turn in pairs, not ${rotary_dim}`;
    if (rotary_dim > head_dim) return `rotary_dim (${rotary_dim}) must not exceed head_dim (${head_dim})`;
    if (position_axes !== 'one' && height_pairs + width_pairs > rotary_dim / 2)
      return `height_pairs (${height_pairs}) and width_pairs (${width_pairs}) must together not exceed rotary_dim / 2 (${rotary_dim / 2})`;
    return scalingProblem(params);
  }

  override repair({ head_dim, rotary_dim, position_axes, height_pairs, width_pairs }: Params): Partial<Params> {
    const pairs = Math.floor(Math.min(rotary_dim, head_dim) / 2);
    const third = Math.floor(pairs / 3);
    const overflows = position_axes !== 'one' && height_pairs + width_pairs > pairs;
    return {
      ...(2 * pairs !== rotary_dim && { rotary_dim: 2 * pairs }),
      ...(overflows && { height_pairs: Math.min(height_pairs, third), width_pairs: Math.min(width_pairs, third) }),
    };
  }

  /** With a small theta, the last pairs turn far enough to tell the axes apart. */
  override alongside(size: string, value: number): Partial<Params> {
    const rotary_dim = 2 * (value + 37);
    return size.endsWith('_pairs') ? { head_dim: rotary_dim, rotary_dim, theta: 100 } : {};
  }
}

export const ROPE = new Rope();
