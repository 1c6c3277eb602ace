import type { Arithmetic, Family, ForOutputs, InputsOf, OutputsOf, Tensor } from '@opdiff/harness/spec';
import { FP8_TYPES, isEncodable, OpSpec, QUANTIZED_TYPES, roundUp, turnOf } from '@opdiff/harness/spec';
import { FEED_FORWARD, PROMPT } from '../bench-sizes.ts';
import { each } from '../each.ts';
import { QUANTIZE_FAULTS } from './quantize.faults.ts';
import { type Operands, operands, type Params, params, quantized, tilingOf } from './quantized.ts';
import { AROUND_CODES, type Grouped, peaks, unlike, WITH_ZEROS } from './quantizer.sources.ts';

type Spec = OpSpec<typeof params, Operands>;

function family(about: string, source: Grouped): Family<Params, Operands> {
  return { about, draw: (p) => ({ x: source(tilingOf(p), p.to_type) }) };
}

/**
 * Elements 33 · n of 1,024 fall to each of 32 lanes, whether a lane takes 1, 2, 4, 8 or 32 in a row. With 1,024 more for
 * each n, they also fall to each workgroup's share of a larger tensor.
 */
const LANE_STEP = 33 + 1024;
const LANES = Array.from({ length: 32 }, (_, turn) => turn);
const PROBES = ['codes', 'zeros', 'tiny'];

export class Quantize extends OpSpec<typeof params, Operands> {
  readonly name = 'quantize';
  readonly formula =
    'FP8: for the elements that share a scale, s = max(largest |x|, amax_floor) / top, with top = 448 in e4m3 and ' +
    '57,344 in e5m2; as ue8m0, s goes up to a power of two; y = fp8(clamp(x / s, ±top)) and y_scale = s. ' +
    'q8_0, in blocks of 32: d = largest |x| / 127, code = round(x / d). ' +
    'q4_0: d = (the x of the largest size) / −8, code = min(15, ⌊x / d + 8.5⌋). ' +
    'A block stores d as an f16, but its codes come from d before that; where d is 0, it holds zeros';
  readonly bound =
    'each code and each scale is the right one. Where x / s is within the declared rounding of a tie, either code; ' +
    "where a scale is within it of a boundary, either scale; where two signs tie for q4_0's largest, either. " +
    "An f32 scale may be off by two divisions. On a GPU, a block's f16 scale may be either neighbour, or zero if it " +
    'is subnormal. A kernel that rounds x, s or x / s to 16 bits must declare that';
  readonly params = params;
  readonly operands = operands;

  readonly families: Spec['families'] = {
    unlike: family('each group is within its own power of two, from 2⁻⁶ to 2⁶', unlike(-6, 6)),
    peaks: family("one element leads each group: the first group's last, then each other place", peaks(-1)),
    first_peak: {
      about: "the same, from the first group's element 1,057 · input_turn on",
      draw: (p) => ({ x: peaks(LANE_STEP * turnOf(p))(tilingOf(p), p.to_type) }),
    },
    codes: family('scales that are powers of two, and elements on and around every code and tie', AROUND_CODES),
    zeros: family('every second group is zero', WITH_ZEROS),
    tiny: family('groups from 2⁻²⁰ to 2⁻⁶: below the floor, or with a scale that is subnormal in f16', unlike(-20, -6)),
    huge: { ...family("groups from 2¹⁶ to 2¹⁸, past f16's range", unlike(16, 18)), pastF16: true },
  };

  readonly cases: Spec['cases'] = [
    { why: 'one element', rows: 1, cols: 1 },
    ...each({ why: 'around a tile; rows of bytes that share a word', cols: [3, 6, 31, 33, 63, 65, 127, 129, 257] }),
    ...each({ why: 'a decode step', rows: 1, cols: [1024, 4096] }),
    ...each({ why: 'ties, zeros and the floor', rows: 16, cols: 128, to_type: QUANTIZED_TYPES, input: PROBES }),
    ...each({ why: 'no cap on a size', to_type: QUANTIZED_TYPES, input: 'huge' }),
    ...each({ why: 'an odd number of blocks ends in half a word', rows: [1, 3], cols: 96, to_type: ['q8_0', 'q4_0'] }),
    ...each({ why: 'every place holds a largest', rows: 8, cols: 128, to_type: ['q8_0', 'q4_0'], input: 'peaks' }),
    { why: 'every place holds a largest', rows: 384, cols: 384, input: 'peaks' },
    { why: 'every place of a long row holds a largest', rows: 1056, cols: 1056, input: 'peaks', level: 'full' },
    { why: 'the largest lies anywhere in a long row', rows: 16, cols: 4160, input: 'first_peak' },
    { why: "zeros under another engine's floor", amax_floor: 1e-10, input: 'zeros' },
    ...each({ why: 'powers of two', rows: 16, cols: 128, scale_type: 'ue8m0', input: ['unlike', ...PROBES] }),
    ...each({ why: 'the ends of a tensor', scaling: 'tensor', rows: [1, 7, 67], input: ['peaks', 'first_peak'] }),
    ...each({
      why: 'each lane, subgroup and workgroup',
      scaling: 'tensor',
      rows: 64,
      cols: 128,
      input: 'first_peak',
      input_turn: LANES,
    }),
    { why: 'a tensor of zeros', scaling: 'tensor', input: 'zeros' },
    { why: 'more workgroups than one', scaling: 'tensor', rows: 35, cols: 1031, input: 'peaks' },
    {
      why: 'more partial results than a workgroup has threads',
      scaling: 'tensor',
      rows: 4133,
      cols: 3,
      input: 'peaks',
    },
    { why: 'every place holds a largest', scaling: 'group', rows: 43, cols: 384, input: 'peaks' },
    ...each({ why: 'a partial last group', scaling: 'group', cols: [129, 300], input: 'peaks' }),
    ...each({ why: 'smaller groups', scaling: 'group', group_size: [32, 64], rows: 33, cols: 128, input: 'peaks' }),
    { why: 'whole blocks', scaling: 'block', rows: 256, cols: 384, input: 'peaks' },
    {
      why: 'the largest lies anywhere in a block',
      scaling: 'block',
      rows: 1024,
      cols: 2048,
      input: 'peaks',
      level: 'full',
    },
    { why: 'partial blocks at both edges', scaling: 'block', rows: 131, cols: 259, input: 'peaks' },
    { why: 'many small blocks', scaling: 'block', group_size: 4, rows: 18, cols: 23, input: 'peaks' },
    ...each({ why: 'a prompt', rows: 512, cols: 4096, to_type: [...FP8_TYPES, 'q8_0'], level: 'full' }),
  ];

  override readonly faults: Spec['faults'] = QUANTIZE_FAULTS;

  override readonly workload: Spec['workload'] = { shapes: [{ rows: PROMPT, cols: FEED_FORWARD.rows }] };

  override honestVariants = async () => (await import('./quantizer.honest.ts')).quantizeVariants;

  override repair({ cols, to_type }: Params): Partial<Params> {
    return isEncodable(to_type) && cols % 32 !== 0 ? { cols: roundUp(cols, 32) } : {};
  }

  override alongside(size: string, value: number): Partial<Params> {
    if (size === 'group_size') return { cols: value + 3, input: 'peaks' };
    return size === 'cols' ? { input: 'peaks' } : {};
  }

  reference({ x }: InputsOf<Operands>, params: Params, arithmetic: Arithmetic): OutputsOf<Operands> {
    return quantized(x, params, arithmetic);
  }

  override nearestAnswer(
    got: ForOutputs<Operands, Tensor>,
    { x }: InputsOf<Operands>,
    params: Params,
    arithmetic: Arithmetic,
  ): OutputsOf<Operands> {
    return quantized(x, params, arithmetic, got);
  }
}

export const QUANTIZE = new Quantize();
