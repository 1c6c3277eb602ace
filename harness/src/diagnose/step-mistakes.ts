/** The mistakes that people make in each kind of step. */
import { EXP_OVERFLOW, EXP_UNDERFLOW, sigmoid } from '../bounds/functions.ts';
import { roundUp } from '../dtype.ts';
import type { FaultClass } from '../fault.ts';
import { roundTo } from '../float.ts';
import type { FormulaText } from '../formula/describe.ts';
import { geluArgument } from '../formula/functions.ts';
import type { Role } from '../formula/roles.ts';
import { behindViews, lastOf, type Step } from '../formula/step.ts';
import { tampered } from '../formula/tampered.ts';
import { elementwise, FormulaTensor } from '../formula/tensor.ts';
import { withTermCounts } from './formula-changes.ts';

export interface StepMistake {
  readonly name: string;
  readonly class: FaultClass;
  readonly looksLike: string;
  /** Only rows longer than this show it. */
  readonly past?: number;
  /** What is computed in place of the step; nothing if it makes no difference at these shapes. */
  instead(step: Step): FormulaTensor | undefined;
}

const WORKGROUP = 64;
const SUBGROUP = 32;
/** gpu.js ends a loop here unless it is told otherwise. */
const LOOP_LIMIT = 1000;

const tensorOf = (step: Step): FormulaTensor => new FormulaTensor(step);
const argOf = (step: Step, index = 0): FormulaTensor => tensorOf(step.args[index]);
const onArg = (step: Step, arg: FormulaTensor): FormulaTensor =>
  tensorOf({ ...step, args: step.args.with(0, arg.step) });

function keeping(isKept: (term: number, count: number) => boolean): StepMistake['instead'] {
  return (step) => {
    const changed = withTermCounts(step, (term, count) => Number(isKept(term, count)));
    return changed && tensorOf(changed);
  };
}

function partialLoops(what: string): StepMistake[] {
  return [
    {
      name: 'sum-drops-tail',
      class: 'tails',
      looksLike: `${what} leaves out the last partial block of ${WORKGROUP} terms`,
      past: WORKGROUP,
      instead: keeping((term, count) => term < Math.max(WORKGROUP, count - (count % WORKGROUP))),
    },
    {
      name: 'last-term-dropped',
      class: 'tails',
      looksLike: `${what} leaves out its last term`,
      instead: keeping((term, count) => term < count - 1),
    },
    {
      name: 'sum-of-one-subgroup',
      class: 'races',
      looksLike: `${what} takes only the first ${SUBGROUP} of ${WORKGROUP} threads' terms`,
      past: SUBGROUP,
      instead: keeping((term) => term % WORKGROUP < SUBGROUP),
    },
    {
      name: 'loop-stops-at-1000',
      class: 'index arithmetic',
      looksLike: `${what} stops after 1,000 terms`,
      past: LOOP_LIMIT,
      instead: keeping((term) => term < LOOP_LIMIT),
    },
  ];
}

function summedInF16(step: Step, what: string): StepMistake {
  return {
    name: behindViews(step.args[0]).kind === 'square' ? 'squares-in-f16' : 'summed-in-f16',
    class: 'f16 overflow',
    looksLike: `${what} is summed in f16`,
    instead(sum) {
      const isProduct = sum.kind === 'matmul';
      const terms = isProduct
        ? argOf(sum).unsqueeze(-2).mul(argOf(sum, 1).unsqueeze(-3))
        : elementwise('toF16', argOf(sum));
      const divisor = sum.kind === 'mean' ? lastOf(terms.step) : 1;
      const addUp = (total: Float64Array, row: Float64Array): void => {
        total[0] = row.reduce((partial, term) => roundTo('f16', partial + term), 0) / divisor;
      };
      return tampered(tensorOf(sum).unsqueeze(-1), addUp, terms).squeeze(-1);
    },
  };
}

function meanMistakes(what: string): StepMistake[] {
  const divided =
    (divisor: (count: number) => number): StepMistake['instead'] =>
    (step) =>
      argOf(step)
        .sum(-1)
        .div(divisor(lastOf(step.args[0])));
  return [
    {
      name: 'sum-for-mean',
      class: 'formula',
      looksLike: `${what} is not divided by its count`,
      instead: divided(() => 1),
    },
    {
      name: 'mean-over-padding',
      class: 'tails',
      looksLike: `${what} is divided by its count rounded up to ${WORKGROUP}`,
      instead: divided((count) => roundUp(count, WORKGROUP)),
    },
    {
      name: 'mean-over-one-less',
      class: 'formula',
      looksLike: `${what} is divided by its count − 1`,
      instead: divided((count) => count - 1),
    },
  ];
}

/** The step gives NaN, as ∞/∞ or 0/0 does, in a row whose maximum `isFatal`. */
function fatalMaximum(isFatal: (largest: number) => boolean): StepMistake['instead'] {
  return (step) =>
    onArg(
      step,
      tampered(argOf(step), (row) => isFatal(row.reduce((a, b) => Math.max(a, b))) && row.fill(Number.NaN)),
    );
}

const MAXIMUM_MISTAKES: readonly StepMistake[] = [
  {
    name: 'maximum-not-taken-off',
    class: 'exponential overflow',
    looksLike: 'the maximum is not taken off before the exponential',
    instead: fatalMaximum((largest) => largest > EXP_OVERFLOW || largest < EXP_UNDERFLOW),
  },
  {
    name: 'maximum-starts-at-zero',
    class: 'softmax',
    looksLike: 'the maximum starts at 0',
    instead: (step) =>
      step.kind === 'amax' ? tensorOf(step).relu() : fatalMaximum((largest) => largest < EXP_UNDERFLOW)(step),
  },
];

/** For a step that is `factor` times σ(`argument`). */
function sigmoidMistakes(argument: (x: number) => number, factor: (x: number) => number): StepMistake[] {
  const withShare =
    (share: (x: number) => number): StepMistake['instead'] =>
    (step) =>
      tampered(tensorOf(step), (row, xs) => row.set(xs.map((x) => factor(x) * share(argument(x)))), argOf(step));
  return [
    {
      name: 'sigmoid-as-ratio',
      class: 'exponential overflow',
      looksLike: 'the sigmoid or tanh is a ratio of exponentials, which gives ∞/∞',
      instead: withShare((x) => (x > EXP_OVERFLOW ? Number.NaN : sigmoid(x))),
    },
    {
      name: 'exponential-in-f16',
      class: 'f16 overflow',
      looksLike: "the sigmoid's exponential is held in f16",
      instead: withShare((x) => 1 / (1 + roundTo('f16', Math.exp(-x)))),
    },
  ];
}

/** The step gives `result` where its argument is above `limit`. */
function overflowing(name: string, looksLike: string, limit: number, result: number): StepMistake {
  const spoil = (row: Float64Array, xs: Float64Array): void =>
    row.set(row.map((right, i) => (xs[i] > limit ? result : right)));
  return {
    name,
    class: 'exponential overflow',
    looksLike,
    instead: (step) => tampered(tensorOf(step), spoil, argOf(step)),
  };
}

function swapped(name: string, looksLike: string, wrong: (x: FormulaTensor) => FormulaTensor): StepMistake {
  return { name, class: 'formula', looksLike, instead: (step) => wrong(argOf(step)) };
}

const identity = (x: number): number => x;
const QUICK_GELU = swapped('quick-gelu', 'GELU is computed as x·σ(1.702·x)', (x) => x.mul(x.mul(1.702).sigmoid()));
const NO_MINUS = "the sigmoid's exponential lacks its minus sign";

const BY_KIND: Partial<Record<Step['kind'], readonly StepMistake[]>> = {
  sigmoid: [
    ...sigmoidMistakes(identity, () => 1),
    swapped('sigmoid-negated', NO_MINUS, (x) => x.neg().sigmoid()),
    swapped('silu-for-sigmoid', 'silu is taken for σ', (x) => x.silu()),
  ],
  silu: [
    ...sigmoidMistakes(identity, identity),
    swapped('sigmoid-negated', NO_MINUS, (x) => x.mul(x.neg().sigmoid())),
    swapped('sigmoid-for-silu', 'σ alone is taken for silu', (x) => x.sigmoid()),
    swapped('gelu-for-silu', 'GELU is taken for silu', (x) => x.gelu('tanh')),
  ],
  geluTanh: [
    ...sigmoidMistakes(geluArgument, identity),
    // A tanh that is held in 16 bits moves the result further than this does.
    { ...swapped('erf-for-tanh', "tanh's GELU is computed by erf", (x) => x.gelu()), class: 'precision' },
    QUICK_GELU,
  ],
  gelu: [
    swapped('tanh-for-erf', "erf's GELU is computed by the tanh formula", (x) => x.gelu('tanh')),
    swapped('erf-unscaled', 'erf is given x instead of x/√2', (x) => x.mul(x.erf().add(1)).mul(0.5)),
    QUICK_GELU,
  ],
  tanh: [
    overflowing('tanh-as-ratio', 'tanh is a ratio of exponentials, which gives ∞/∞', EXP_OVERFLOW / 2, Number.NaN),
  ],
  softplus: [
    overflowing('softplus-overflows', 'softplus is ln(1 + eˣ) at any x, which overflows', EXP_OVERFLOW, Infinity),
  ],
  softmax: MAXIMUM_MISTAKES,
  logsumexp: MAXIMUM_MISTAKES,
  amax: MAXIMUM_MISTAKES.slice(1),
};

/** The arguments that are left out, each with the other in the step's place. */
function skippedArguments(step: Step, text: FormulaText): StepMistake[] {
  const commutes = ['add', 'mul', 'maximum', 'minimum'].includes(step.kind);
  if (!commutes && step.kind !== 'sub' && step.kind !== 'div') return [];
  return (commutes ? [1, 0] : [1]).flatMap((side): StepMistake[] => {
    const source = behindViews(step.args[side]);
    const param = text.paramOf(source);
    const isLeaf = source.args.length === 0;
    // Nobody leaves out all that was computed so far.
    if (behindViews(step.args[1 - side]).kind === 'constant' || (side === 0 && !(isLeaf && step.kind === 'add')))
      return [];
    const name = param
      ? `${param}-dropped`
      : source.kind === 'input'
        ? `${source.name}-ignored`
        : `${step.kind}-skipped`;
    const looksLike = `${text.of(source)} is left out${param || source.kind === 'input' ? '' : ` of ${text.of(step)}`}`;
    return [
      { name, class: param ? 'param ignored' : 'formula', looksLike, instead: (actual) => argOf(actual, 1 - side) },
    ];
  });
}

function misplacedEps(step: Step, text: FormulaText): StepMistake[] {
  const [inner] = step.args;
  const added = inner?.kind === 'add' ? behindViews(inner.args[1]) : undefined;
  // A traced function has no params, only its numbers.
  const isEps = added?.kind === 'constant' && added.values.length === 1 && added.values[0] < 0.01;
  const param = added && (text.paramOf(added) ?? (isEps ? 'eps' : undefined));
  if (param === undefined || (step.kind !== 'sqrt' && step.kind !== 'rsqrt')) return [];
  const outside: StepMistake['instead'] = ({ kind, args: [sum] }) => {
    const root = argOf(sum).sqrt().add(argOf(sum, 1));
    return kind === 'sqrt' ? root : root.reciprocal();
  };
  const mean = behindViews(inner.args[0]);
  const beforeMean: StepMistake['instead'] = (root) => {
    const [sum] = root.args;
    return onArg(root, argOf(sum).add(argOf(sum, 1).div(lastOf(behindViews(sum.args[0]).args[0]))));
  };
  const misplaced = (place: string, looksLike: string, instead: StepMistake['instead']): StepMistake => ({
    name: `${param}-${place}`,
    class: 'param ignored',
    looksLike: `${param} is added ${looksLike}`,
    instead,
  });
  return [
    misplaced('outside-root', 'after the root', outside),
    ...(mean.kind === 'mean' ? [misplaced('before-mean', 'to the sum instead of the mean', beforeMean)] : []),
  ];
}

export function mistakesIn(step: Step, text: FormulaText, { users, isStatistic }: Role): StepMistake[] {
  const { kind } = step;
  const what = text.of(step);
  const sums = kind === 'sum' || kind === 'mean' || kind === 'matmul';
  const loops = sums || kind === 'softmax' || kind === 'logsumexp' || kind === 'amax';
  const isFunction = step.args.length === 1 && !loops && !isStatistic;
  // What a kernel that is made of several would store between them.
  const isStored =
    users.length > 0 && (loops || !(isStatistic || step.args.some((arg) => behindViews(arg).kind === 'constant')));
  const narrowed = (['f16', 'bf16'] as const).map(
    (format): StepMistake => ({
      name: `${kind}-rounded-to-${format}`,
      class: 'precision',
      looksLike: `${what} is rounded to ${format}`,
      instead: (actual) => elementwise(format === 'f16' ? 'toF16' : 'toBf16', tensorOf(actual)),
    }),
  );
  return [
    ...(BY_KIND[kind] ?? []),
    ...misplacedEps(step, text),
    ...(kind === 'mean' ? meanMistakes(what) : []),
    ...(loops ? partialLoops(kind === 'softmax' ? `the total of ${what}` : what) : []),
    ...(sums ? [summedInF16(step, what)] : []),
    ...skippedArguments(step, text),
    ...(isFunction
      ? [swapped(`${kind.replace('Tanh', '')}-skipped`, `${text.of(step.args[0])} is taken for ${what}`, (x) => x)]
      : []),
    ...(isStored ? narrowed : []),
  ];
}
