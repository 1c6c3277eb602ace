/** What a kernel might add to its `precision`, the tightest first. */
import { radiusIn } from '../compare.ts';
import { isDerived } from '../formula/derive.ts';
import { reductionsOf } from '../formula/probes.ts';
import { isSoftmaxProduct } from '../formula/softmax-product.ts';
import {
  formatOf,
  OPERAND_ROLES,
  type OperandFormat,
  type OperandRole,
  type Precision,
  SUM_ROLES,
} from '../precision.ts';
import type { DrawnCase } from '../trial/draw.ts';
import { type Judgement, judge } from '../trial/judge.ts';
import { followsRounding, mean } from './error-shape.ts';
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
}

type Choice = Omit<Candidate, 'widths'>;

const AS_IT_IS: Choice = { declaration: {}, handicap: 1 };
const HANDICAPS = { role: 1.2, unseen: 2, lessLikelyTwin: 1.05 };
const MIN_WIDTH = 0.01;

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

/** Rounding an input leaves a trace that can be foreseen. Rounding an intermediate does not. */
function operandChoices(role: OperandRole, failures: readonly DeclaredSample[], truncates: boolean): Choice[] {
  const [{ drawn, precision }] = failures;
  const ofOthers = rolesIn(drawn).operands.includes('attention') ? 'attention' : 'activations';
  const isInRole = (name: string): boolean => {
    const { type } = drawn.spec.operands[name];
    return role === (type === 'w_type' ? 'weights' : type === 'cache_type' ? 'cache' : ofOthers);
  };
  const [asF16, asBf16] = (['f16', 'bf16'] as const).map((format) =>
    formatOf(precision, role) === format ? undefined : followsRounding(failures, isInRole, format, truncates),
  );
  const seen: Partial<Record<OperandFormat, boolean>> = { f16: asF16, tf32: asF16, bf16: asBf16 };
  const isStored = role === 'weights' || role === 'cache';
  // f16 and tf32 have the same digits. Tensor cores truncate to tf32, and conversions to f16 round.
  const choiceOf = (format: OperandFormat): Choice => ({
    declaration: { [role]: format },
    handicap:
      (isStored && !seen[format] ? HANDICAPS.unseen : HANDICAPS.role) *
      (format === (truncates ? 'f16' : 'tf32') ? HANDICAPS.lessLikelyTwin : 1),
  });
  const formats: OperandFormat[] = OPERAND_ROLES[role].filter((format) => format !== 'f32');
  if (asF16 || asBf16) return formats.filter((format) => seen[format]).map(choiceOf);
  if (isStored) return [AS_IT_IS, ...formats.filter((format) => seen[format] !== false).map(choiceOf)];
  // Between steps, a kernel on bf16 rounds to bf16. The output's own rounding can let f16 pass too, by luck.
  const isOnBf16 = failures.every((sample) => sample.drawn.params.act_type === 'bf16');
  const byRow: Choice = { declaration: { activations: 'q8', q8_block: 'row' }, handicap: HANDICAPS.unseen };
  return [
    AS_IT_IS,
    ...formats.filter((format) => !isOnBf16 || format === 'bf16' || format === 'q8').map(choiceOf),
    ...(role === 'activations' ? [byRow] : []),
  ];
}

/** Each combination of the roles that matter to these samples. Its widths, for the failures and then the passes, are summed from its roles'. */
export function candidatesFor(
  failures: readonly DeclaredSample[],
  passes: readonly DeclaredSample[],
  truncates: boolean,
): Candidate[] {
  const { operands, sums } = rolesIn(failures[0].drawn);
  const oneOf = (...declarations: Declaration[]): Choice[] => [
    AS_IT_IS,
    ...declarations.map((declaration) => ({ declaration, handicap: HANDICAPS.role })),
  ];
  const choicesByRole = [
    ...operands.map((role) => operandChoices(role, failures, truncates)),
    ...sums.map((role) => oneOf({ [role]: 'f16' }, { [role]: 'bf16' })),
    oneOf({ angle: 'stepped' }),
  ];
  const samples = [...failures, ...passes];
  const bases = samples.map((sample) => totalRadius(judgeUnder({}, sample)));
  const widthsOf = (declaration: Declaration): number[] =>
    samples.map((sample, index) => totalRadius(judgeUnder(declaration, sample)) / bases[index] - 1 || 0);
  const start: Declaration = truncates ? { rounding: 'any' } : {};
  const startWidths = widthsOf(start);
  let candidates: Candidate[] = [{ declaration: start, widths: startWidths, handicap: 1 }];
  for (const choices of choicesByRole) {
    const options = choices.flatMap((choice) => {
      const widths = widthsOf({ ...start, ...choice.declaration }).map((width, index) =>
        Math.max(0, width - startWidths[index]),
      );
      return choice === AS_IT_IS || widths.some((width) => width > MIN_WIDTH) ? [{ ...choice, widths }] : [];
    });
    if (options.length === 0) continue;
    candidates = candidates.flatMap(({ declaration, widths, handicap }) =>
      options.map((option) => ({
        declaration: { ...declaration, ...option.declaration },
        widths: widths.map((width, index) => width + option.widths[index]),
        handicap: handicap * option.handicap,
      })),
    );
  }
  const mixesTwins = ({ declaration }: Candidate): boolean =>
    ['f16', 'tf32'].every((format) => operands.some((role) => declaration[role] === format));
  const costOf = ({ widths, handicap }: Candidate): number => mean(widths.map(Math.log1p)) + Math.log(handicap);
  return candidates.filter((candidate) => !mixesTwins(candidate)).sort((a, b) => costOf(a) - costOf(b));
}
