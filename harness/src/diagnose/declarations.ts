/** What a kernel might add to its `precision`, the tightest first. */
import { radiusIn } from '../compare.ts';
import { isNarrow } from '../dtype.ts';
import { isDerived } from '../formula/derive.ts';
import { isSoftmaxProduct } from '../formula/softmax-product.ts';
import { reductionsOf } from '../formula/sweeps.ts';
import { OPERAND_ROLES, type OperandFormat, type OperandRole, type Precision, SUM_ROLES } from '../precision.ts';
import type { DrawnCase } from '../trial/draw.ts';
import { type Judgement, judge } from '../trial/judge.ts';
import { followsAnInputsFactor, mean, toEightBits, toFormat, traceOf } from './error-shape.ts';
import type { Sample } from './match.ts';

export type Declaration = Partial<Precision>;

export interface DeclaredSample extends Sample {
  readonly precision: Precision;
}

export interface Candidate {
  readonly declaration: Declaration;
  /** What it adds to each sample's radii, in units of those. */
  readonly widths: readonly number[];
  /** How much tighter than another its radii must be, for it to come first. */
  readonly handicap: number;
  /** The errors follow this very rounding of the inputs, in each of its roles. */
  readonly isSeen?: boolean;
}

type Choice = Omit<Candidate, 'widths'>;

const AS_IT_IS: Choice = { declaration: {}, handicap: 1, isSeen: true };
const HANDICAPS = { role: 1.5, unseen: 3, secondGuess: 3, lessLikelyTwin: 1.05 };
const MIN_WIDTH = 0.01;
const Q8_BLOCKS = [32, 64, 128, 256, 'row'] as const;

export function judgeUnder(
  declaration: Declaration,
  { drawn, outputs, precision, arithmetic }: DeclaredSample,
): Judgement {
  const declared = drawn.arithmetic({ ...precision, ...declaration }, arithmetic.looseF16);
  return judge(outputs, drawn.expectedFor(outputs, declared));
}

/** The sum of the radii, of which none counts for more than its value. */
function totalRadius({ outputs, expected }: Judgement): number {
  let total = 0;
  for (const [name, { dtype }] of Object.entries(outputs)) {
    const { value, radius } = expected[name];
    const largest = value.reduce((most, each) => (Number.isFinite(each) ? Math.max(most, Math.abs(each)) : most), 0);
    for (let i = 0; i < value.length; i++)
      total += Math.min(radiusIn(dtype, value[i], radius?.[i] ?? 0) || 0, largest) + 2 ** -24 * largest;
  }
  return total;
}

/** A hand-written reference does not tell its sums apart. */
function rolesIn({ spec, params }: DrawnCase): { operands: OperandRole[]; sums: string[] } {
  if (!isDerived(spec)) return { operands: ['weights', 'activations', 'cache'], sums: ['accumulate'] };
  const reductions = reductionsOf(spec.formulaAt(params));
  const attends = reductions.some(isSoftmaxProduct);
  return {
    operands: (Object.keys(OPERAND_ROLES) as OperandRole[]).filter((role) => attends || role !== 'attention'),
    sums: reductions.length > 0 ? Object.keys(SUM_ROLES) : [],
  };
}

/** A kernel on bf16 rounds to bf16. The output's own rounding can let f16 pass too, by luck. */
function isOnBf16(failures: readonly DeclaredSample[]): boolean {
  return failures.every(({ drawn }) => drawn.params.act_type === 'bf16');
}

/** Their radius is too wide to offer without a trace. */
function eightBitChoices(failures: readonly DeclaredSample[], isActivation: (input: string) => boolean): Choice[] {
  if (!('w_type' in failures[0].drawn.params)) return [];
  const traces = Q8_BLOCKS.map((block) => ({
    block,
    ...traceOf(failures, isActivation, toEightBits(block === 'row' ? Infinity : block)),
  }));
  const [best] = traces.filter(({ isSeen }) => isSeen).sort((a, b) => b.correlation - a.correlation);
  if (best === undefined) return [];
  // Short rows do not tell long blocks apart, so every length of block comes second.
  return [
    { declaration: { activations: 'q8', q8_block: best.block }, handicap: 1, isSeen: true },
    { declaration: { activations: 'q8' }, handicap: HANDICAPS.role, isSeen: true },
  ];
}

/** Rounding an input leaves a trace that can be foreseen. Rounding an intermediate does not. */
function operandChoices(role: OperandRole, failures: readonly DeclaredSample[], truncates: boolean): Choice[] {
  const [{ drawn }] = failures;
  const ofOthers = rolesIn(drawn).operands.includes('attention') ? 'attention' : 'activations';
  const isInRole = (name: string): boolean => {
    const { type } = drawn.spec.operands[name];
    return role === (type === 'w_type' ? 'weights' : type === 'cache_type' ? 'cache' : ofOthers);
  };
  const [asF16, asBf16] = (['f16', 'bf16'] as const).map(
    (format) => traceOf(failures, isInRole, toFormat(format, truncates)).isSeen,
  );
  const seen: Partial<Record<OperandFormat, boolean>> = { f16: asF16, tf32: asF16, bf16: asBf16 };
  const isStored = role === 'weights' || role === 'cache';
  const isUnlikely = (format: OperandFormat): boolean =>
    isStored ? !seen[format] : role === 'activations' && seen[format] === false;
  // f16 and tf32 have the same digits. Tensor cores truncate to tf32, and conversions to f16 round.
  const choiceOf = (format: OperandFormat): Choice => ({
    declaration: { [role]: format },
    isSeen: seen[format],
    handicap:
      (isUnlikely(format) ? HANDICAPS.unseen : HANDICAPS.role) *
      (format === (truncates ? 'f16' : 'tf32') ? HANDICAPS.lessLikelyTwin : 1),
  });
  const inBlocks = role === 'activations' && !truncates ? eightBitChoices(failures, isInRole) : [];
  if (inBlocks.length > 0) return inBlocks;
  const formats = ['f16', 'tf32', 'bf16'] as const;
  if (asF16 || asBf16) return formats.filter((format) => seen[format]).map(choiceOf);
  const isPossible = (format: OperandFormat): boolean =>
    isStored ? seen[format] !== false : !isOnBf16(failures) || format === 'bf16';
  return [AS_IT_IS, ...formats.filter(isPossible).map(choiceOf)];
}

/** Each combination of the roles that matter to these samples. Its widths, for the failures and then the passes, are summed from its roles'. */
export function candidatesFor(
  failures: readonly DeclaredSample[],
  passes: readonly DeclaredSample[],
  truncates: boolean,
): Candidate[] {
  const { operands, sums } = rolesIn(failures[0].drawn);
  const oneOf = (handicap: number, ...declarations: Declaration[]): Choice[] => [
    AS_IT_IS,
    ...declarations.map((declaration) => ({ declaration, handicap })),
  ];
  const ofOperands = operands.map((role) => operandChoices(role, failures, truncates));
  // A bias with no trace in the inputs is likelier a wrong constant, above all if a 16-bit output scatters it.
  const lacksTrace = truncates && !ofOperands.flat().some((choice) => choice !== AS_IT_IS && choice.isSeen);
  const isOutputNarrow = failures.some(({ outputs }) => Object.values(outputs).some(({ dtype }) => isNarrow(dtype)));
  if (lacksTrace && isOutputNarrow) return [];
  // Attention's sums are narrow far less often than its softmax weights, whose errors look the same.
  const ofSum = operands.includes('attention') ? HANDICAPS.unseen : HANDICAPS.role;
  const formats = isOnBf16(failures) ? ['bf16'] : ['f16', 'bf16'];
  const ofSums = sums.map((role) => oneOf(ofSum, ...formats.map((format) => ({ [role]: format }))));
  // Stepping puts some angles ahead and others behind. If all are off by one share, a constant is wrong.
  const stepped: Declaration = { angle: 'stepped' };
  const hasAngle = failures.some((each) => totalRadius(judgeUnder(stepped, each)) > totalRadius(judgeUnder({}, each)));
  const mayStep = hasAngle && !followsAnInputsFactor(failures);
  const ofAngle = mayStep ? [oneOf(HANDICAPS.role, stepped)] : [];
  const choicesByRole = lacksTrace ? [] : [...ofOperands, ...ofSums, ...ofAngle];
  const samples = [...failures, ...passes];
  const bases = samples.map((sample) => totalRadius(judgeUnder({}, sample)));
  const widthsOf = (declaration: Declaration): number[] =>
    samples.map((sample, index) => totalRadius(judgeUnder(declaration, sample)) / bases[index] - 1 || 0);
  const start: Declaration = truncates ? { rounding: 'any' } : {};
  const startWidths = widthsOf(start);
  let candidates: Candidate[] = [{ declaration: start, widths: startWidths, handicap: 1, isSeen: !lacksTrace }];
  for (const choices of choicesByRole) {
    const options = choices.flatMap((choice) => {
      const widths = widthsOf({ ...start, ...choice.declaration }).map((width, index) =>
        Math.max(0, width - startWidths[index]),
      );
      return choice === AS_IT_IS || widths.some((width) => width > MIN_WIDTH) ? [{ ...choice, widths }] : [];
    });
    if (options.length === 0) continue;
    candidates = candidates.flatMap(({ declaration, widths, handicap, isSeen }) =>
      options.map((option) => ({
        declaration: { ...declaration, ...option.declaration },
        widths: widths.map((width, index) => width + option.widths[index]),
        handicap: handicap * option.handicap * (isSeen || option.isSeen ? 1 : HANDICAPS.secondGuess),
        isSeen: isSeen && option.isSeen,
      })),
    );
  }
  const mixesTwins = ({ declaration }: Candidate): boolean =>
    ['f16', 'tf32'].every((format) => operands.some((role) => declaration[role] === format));
  const costOf = ({ widths, handicap }: Candidate): number => mean(widths.map(Math.log1p)) + Math.log(handicap);
  return candidates.filter((candidate) => !mixesTwins(candidate)).sort((a, b) => costOf(a) - costOf(b));
}
