/** What a kernel may do with a step depends on where it stands in the formula. */
import { isPowerOfTwo } from '../bounds/units.ts';
import { behindViews, type Formula, lastOf, movesData, type Step, stepsOf } from './step.ts';

export interface Role {
  /** The steps that compute with it, whatever moves its data in between. */
  readonly users: readonly Step[];
  /**
   * A sum, a term on its way into one, a function of sums and constants alone, or a score on its way into a softmax.
   * A kernel keeps those in the range of its accumulator: the square of a small f16 must not vanish.
   */
  readonly isStatistic: boolean;
  /** It is on its way into a softmax. */
  readonly isScore: boolean;
  /** It is such a score, or the softmax itself, and a product follows. */
  readonly isInAttention: boolean;
  /** A product whose result is only added to or scaled from there on. */
  readonly isLastSum: boolean;
  /** Set if a kernel may multiply a product's operands by a later factor first: to how many of them that rounds. */
  readonly movedFactors: number;
  /** A position times a frequency, for `sin` or `cos`. No declared format is wide enough for it. */
  readonly isAngle: boolean;
  /** An addition that a kernel may regroup with a later sum or factor, so that its parts round at their own sizes. */
  readonly regroups: boolean;
  /** For each side of an addition, how many terms are summed on the other side. */
  readonly addedTo: readonly [number, number];
  /** Set if a kernel may move a later factor inside this step: to the factor's size if it is a constant below 1, else 1. */
  readonly factor: number | undefined;
  /** Whole numbers count as exact only this far below their limit, if later steps may be regrouped with them. */
  readonly headroom: number;
}

const isTrig = ({ kind }: Step): boolean => kind === 'sin' || kind === 'cos';
const isSum = ({ kind }: Step): boolean => kind === 'sum' || kind === 'mean';
const takesScores = ({ kind }: Step): boolean => kind === 'softmax' || kind === 'logsumexp';
const isAddition = ({ kind }: Step): boolean => kind === 'add' || kind === 'sub';

/** What makes frequencies of indices, and angles of those and positions. */
const ANGLE_STEPS = ['add', 'sub', 'mul', 'div', 'neg', 'exp', 'floorDivide', 'remainder'];
/** Covers a factor of 3, the largest in an exact probe. */
const HEADROOM = 4;

/** What a user multiplies its argument by. */
function factorOf({ kind, args }: Step): number | undefined {
  if (!['mul', 'div', 'matmul', 'mean'].includes(kind)) return undefined;
  const constant = args.map(behindViews).find((arg) => arg.kind === 'constant');
  const size = constant && Math.abs(kind === 'div' ? 1 / constant.values[0] : constant.values[0]);
  return Math.min(size || 1, 1);
}

/** Each operand may take the root of a factor, which is exact for a power of 4. A score may take log₂e as well. */
function movedFactorsOf(factor: number | undefined, isScore: boolean, users: readonly Step[]): number {
  if (factor === undefined) return Number(isScore);
  const isExact = (user: Step): boolean => {
    const constant = user.args.map(behindViews).find((arg) => arg.kind === 'constant');
    return constant?.values.every((value) => isPowerOfTwo(Math.sqrt(Math.abs(value)))) === true;
  };
  return isScore && users.every((user) => factorOf(user) !== undefined && isExact(user)) ? 1 : 2;
}

function usersOf(steps: readonly Step[]): Map<Step, Step[]> {
  const users = new Map(steps.map((step): [Step, Step[]] => [step, []]));
  for (const step of steps.toReversed()) {
    for (const arg of step.args) users.get(arg)?.push(...(movesData(step) ? (users.get(step) ?? []) : [step]));
  }
  return users;
}

function findRoles(formula: Formula): Map<Step, Role> {
  const steps = stepsOf(formula);
  const users = usersOf(steps);
  const feedsTrig = new Set<Step>();
  const scores = new Set<Step>();
  const inAttention = new Set<Step>();
  const onlyScaled = new Set<Step>();
  const factors = new Map<Step, number | undefined>();
  for (const step of steps.toReversed()) {
    const own = users.get(step) ?? [];
    if (own.length > 0 && own.every((user) => isTrig(user) || feedsTrig.has(user))) feedsTrig.add(step);
    const isScore = (user: Step): boolean => takesScores(user) || (scores.has(user) && user.kind !== 'matmul');
    if (own.length > 0 && own.every(isScore)) scores.add(step);
    const isWeighing = step.kind === 'softmax' && own.some(({ kind }) => kind === 'matmul');
    const feedsAttention = (user: Step): boolean => inAttention.has(user) && user.kind !== 'matmul';
    if (isWeighing || (scores.has(step) && own.some(feedsAttention))) inAttention.add(step);
    if (own.every((user) => (isAddition(user) || user.kind === 'mul') && onlyScaled.has(user))) onlyScaled.add(step);
    const later = own.flatMap((user) => (isAddition(user) ? factors.get(user) : factorOf(user)) ?? []);
    factors.set(step, later.length > 0 || step.kind === 'mean' ? Math.min(1, ...later) : undefined);
  }

  const roles = new Map<Step, Role>();
  const ofSums = new Set<Step>();
  const hasPositions = new Set<Step>();
  const terms = new Map<Step, number>();
  for (const step of steps) {
    const { kind, args } = step;
    const own = users.get(step) ?? [];
    const isOfSums = args.length > 0 && args.every((arg) => ofSums.has(arg));
    if (isSum(step) || kind === 'constant' || isOfSums) ofSums.add(step);
    const isPosition = kind === 'arange' || (kind === 'input' && step.isInteger);
    const keepsPositions = movesData(step) || ANGLE_STEPS.includes(kind);
    if (isPosition || (keepsPositions && args.some((arg) => hasPositions.has(arg)))) hasPositions.add(step);
    const [left = 0, right = 0] = isAddition(step) || kind === 'view' ? args.map((arg) => terms.get(arg)) : [];
    terms.set(step, kind === 'sum' || kind === 'matmul' ? lastOf(args[0]) : left + right);
    roles.set(step, {
      users: own,
      isStatistic: ofSums.has(step) || scores.has(step) || (own.length > 0 && own.every(isSum) && kind !== 'softmax'),
      isScore: scores.has(step),
      isInAttention: inAttention.has(step),
      isLastSum: kind === 'matmul' && onlyScaled.has(step),
      movedFactors: movedFactorsOf(factors.get(step), scores.has(step), own),
      isAngle: feedsTrig.has(step) && hasPositions.has(step),
      regroups: isAddition(step) && own.some((user) => isAddition(user) || isSum(user) || factorOf(user) !== undefined),
      addedTo: [right, left],
      factor: factors.get(step),
      headroom: own.length > 0 ? HEADROOM : 1,
    });
  }
  return roles;
}

const known = new WeakMap<Formula, ReadonlyMap<Step, Role>>();

/** The role of each step, in the order of `stepsOf`. */
export function rolesOf(formula: Formula): ReadonlyMap<Step, Role> {
  const roles = known.get(formula) ?? findRoles(formula);
  known.set(formula, roles);
  return roles;
}
