import type {
  FormulaCase,
  FormulaFamily,
  FormulaFault,
  FormulaInputs,
  FormulaParams,
  FormulaTensor,
  Stream,
} from '@opdiff/harness/spec';
import { CONVENTIONS, convention, elements, FormulaSpec, heldValue, real, size } from '@opdiff/harness/spec';
import { FEED_FORWARD, PROMPT } from '../bench-sizes.ts';
import { each } from '../each.ts';
import { ROWS_PAST_DISPATCH_LIMIT } from '../fault-tools.ts';
import { CURVES, describeCurves, QUICK_GELU_SLOPE } from './curves.ts';
import { extremeAt } from './pointwise.ts';

const PLAIN_CURVES = ['silu', 'gelu_tanh', 'gelu_erf', 'gelu_quick', 'relu'] as const;
const CLAMPED = { curve: ['gpt_oss'] };

export class Glu extends FormulaSpec {
  readonly name = 'glu';
  readonly params = {
    rows: size('rows', { default: 3, drawUpTo: 20, typical: [1] }),
    cols: size('elements of a row of y, and of each half of x', { default: 65, drawUpTo: 1100, typical: [128, 2880] }),
    curve: convention('the function of the gate', [...PLAIN_CURVES, 'gpt_oss'], { unasked: 1 }),
    halves: convention('the halves lie one after the other, or alternate', ['split', 'interleaved']),
    gate_half: convention('which half is the gate', ['first', 'second']),
    alpha: real("multiplies the sigmoid's argument", { default: QUICK_GELU_SLOPE, draws: [1, 0.5], when: CLAMPED }),
    limit: real('the largest gate, and the largest size of up', {
      default: 7,
      draws: [0.75, 3, 10],
      range: 'positive',
      when: CLAMPED,
    }),
    act_type: CONVENTIONS.act_type,
    strided: CONVENTIONS.strided,
  };
  readonly inputs = { x: ({ rows, cols }: FormulaParams<Glu>) => ({ rows, '2·cols': 2 * cols }) };
  override readonly formula = [
    'y[r, c] = f(gate)·up, where (gate, up) = (x[r, c], x[r, cols + c])',
    'with halves=interleaved: (gate, up) = (x[r, 2c], x[r, 2c + 1])',
    'with gate_half=second: gate and up change places',
    ...describeCurves(PLAIN_CURVES),
    'with curve=gpt_oss: y = g·σ(alpha·g)·(clamp(up, −limit, limit) + 1), where g = min(gate, limit)',
  ].join('\n');

  compute({ x }: FormulaInputs<Glu>, params: FormulaParams<Glu>): FormulaTensor {
    const { gate, up } = halvesOf(x, params);
    if (params.curve !== 'gpt_oss') return CURVES[params.curve].apply(gate).mul(up);
    const { alpha, limit } = params;
    return swish(gate.minimum(limit), alpha).mul(up.clamp(-limit, limit).add(1));
  }

  override readonly derives = ['probes', 'faults', 'variants'] as const;
  override readonly workload = { shapes: [{ rows: PROMPT, cols: FEED_FORWARD.rows }] };

  override readonly families: Record<string, FormulaFamily<Glu>> = {
    uniform: byHalf('gates from −4 to 9, and up in ±9', between(-4, 9), between(-9, 9)),
    extremes: byHalf('gates at which an exponential overflows', extremeAt, between(-2, 2)),
    small: byHalf('gates in ±2⁻⁶, and up in ±256', between(-1 / 64, 1 / 64), between(-256, 256)),
    held: byHalf(
      'gates that no format rounds, and powers of two in up',
      heldValue,
      // With gpt_oss, 1 is added to these.
      (index, stream, { curve }) => stream.pick(index, [-2, -1, 0.5, 1, 4]) - Number(curve === 'gpt_oss'),
    ),
  };

  override readonly cases: FormulaCase<Glu>[] = [
    { why: 'one element', rows: 1, cols: 1 },
    ...each({ why: 'columns around a tile', rows: 2, cols: [2, 3, 4, 7, 31, 33, 64, 255, 257, 1024, 1040] }),
    ...each({ why: 'rows past a tile', rows: [9, 65], cols: 8 }),
    { why: 'one token of a real width', rows: 1, cols: 2880 },
    ...this.params.curve.values.flatMap((curve) => [
      { why: 'the whole bend of the curve', curve, rows: 2, cols: 257 },
      { why: 'exponentials overflow', curve, rows: 2, cols: 32, input: 'extremes' },
    ]),
    { why: 'gates near zero', input: 'small' },
    ...each({
      why: 'each layout',
      cols: 5,
      halves: this.params.halves.values,
      gate_half: this.params.gate_half.values,
    }),
    ...each({ why: 'low limits, below which the gate is far from shut', curve: 'gpt_oss', limit: [0.75, 3] }),
    ...each({ why: 'alpha changes from call to call', curve: 'gpt_oss', alpha: [0.5, 1] }),
    { why: 'a limit so high that exponentials overflow', curve: 'gpt_oss', limit: 100, input: 'extremes' },
    { why: 'more than 65,535 rows', rows: 65_537, cols: 2 },
    { why: 'more than 65,535 workgroups of 64', level: 'full', rows: 1025, cols: 4096 },
  ];

  override readonly faults: FormulaFault<Glu>[] = [
    ROWS_PAST_DISPATCH_LIMIT,
    {
      name: 'halves-swapped',
      class: 'formula',
      looksLike: 'the other half is taken for the gate',
      compute: (inputs, params) =>
        this.compute(inputs, { ...params, gate_half: params.gate_half === 'first' ? 'second' : 'first' }),
    },
    {
      name: 'other-layout',
      class: 'strides',
      looksLike: 'split halves and interleaved ones are mixed up',
      compute: (inputs, params) =>
        this.compute(inputs, { ...params, halves: params.halves === 'split' ? 'interleaved' : 'split' }),
    },
    {
      name: 'rows-as-wide-as-y',
      class: 'strides',
      looksLike: 'the rows of x are taken to lie cols apart, as those of y do',
      compute: ({ x }, params) => {
        const { rows, cols } = params;
        const overlapping = x.reshape(-1).unfold(0, 2 * cols, cols);
        return this.compute({ x: overlapping.narrow(0, 0, rows) }, params);
      },
    },
    wrongClamping('gate-clamped-below', 'the gate is clamped from below too', (gate, up, { alpha, limit }) =>
      swish(gate.clamp(-limit, limit), alpha).mul(up.clamp(-limit, limit).add(1)),
    ),
    wrongClamping('one-added-before-clamp', '1 is added to up before it is clamped', (gate, up, { alpha, limit }) =>
      swish(gate.minimum(limit), alpha).mul(up.add(1).clamp(-limit, limit)),
    ),
    wrongClamping('limit-ignored', 'nothing is clamped', (gate, up, { alpha }) => swish(gate, alpha).mul(up.add(1))),
    wrongClamping('alpha-outside-too', 'the gate becomes silu(alpha·gate)', (gate, up, { alpha, limit }) =>
      gate.minimum(limit).mul(alpha).silu().mul(up.clamp(-limit, limit).add(1)),
    ),
  ];
}

type GluParams = FormulaParams<Glu>;
type ValueAt = (index: number, stream: Stream, params: GluParams) => number;

function halvesOf(
  x: FormulaTensor,
  { rows, cols, halves, gate_half }: GluParams,
): Record<'gate' | 'up', FormulaTensor> {
  const pairs =
    halves === 'split' ? x.reshape({ rows, half: 2, cols }) : x.reshape({ rows, cols, half: 2 }).transpose(1, 2);
  const [first, second] = pairs.chunk(2, 1).map((half) => half.squeeze(1));
  return gate_half === 'first' ? { gate: first, up: second } : { gate: second, up: first };
}

function swish(gate: FormulaTensor, alpha: number): FormulaTensor {
  return gate.mul(gate.mul(alpha).sigmoid());
}

function wrongClamping(
  name: string,
  looksLike: string,
  wrong: (gate: FormulaTensor, up: FormulaTensor, params: GluParams) => FormulaTensor,
): FormulaFault<Glu> {
  return {
    name,
    class: 'formula',
    looksLike,
    compute: ({ x }, params) => {
      const { gate, up } = halvesOf(x, params);
      return params.curve === 'gpt_oss' ? wrong(gate, up, params) : undefined;
    },
  };
}

function between(low: number, high: number): ValueAt {
  return (index, stream) => stream.uniform(index, low, high);
}

/** Each half's elements from the index of the output that they make, wherever the conventions put them. */
function byHalf(about: string, gateAt: ValueAt, upAt: ValueAt): FormulaFamily<Glu> {
  return {
    about,
    draw: (params, stream) => {
      const { cols, halves, gate_half } = params;
      const [gates, ups] = [stream.fork('gate'), stream.fork('up')];
      const run = halves === 'split' ? cols : 1;
      const x = elements((index) => {
        const isFirst = index % (2 * run) < run;
        const output = Math.floor(index / (2 * run)) * run + (index % run);
        return isFirst === (gate_half === 'first') ? gateAt(output, gates, params) : upAt(output, ups, params);
      });
      return { x };
    },
  };
}

export const GLU = new Glu();
