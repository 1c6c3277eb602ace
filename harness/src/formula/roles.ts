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
const ANGLE_STEPS = ['add', 'sub', 'mul', 'div', 'neg', 'exp', 'floorDivide', 'remainder', 'matmul'];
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

/** A step, with what is known so far of its place in the formula. */
class Place {
  readonly step: Step;
  readonly args: readonly Place[];
  readonly users: Place[] = [];
  feedsTrig = false;
  isScore = false;
  isInAttention = false;
  isOnlyScaled = false;
  factor: number | undefined;
  isOfSums = false;
  hasPositions = false;
  terms = 0;

  constructor(step: Step, args: readonly Place[]) {
    this.step = step;
    this.args = args;
  }
}

/** What follows from a step's users, which have been through this already. */
function learnFromUsers(place: Place): void {
  const { step, users } = place;
  for (const arg of place.args) {
    if (movesData(step)) for (const user of users) arg.users.push(user);
    else arg.users.push(place);
  }
  const passesScores = (user: Place): boolean => user.isScore && user.step.kind !== 'matmul';
  const feedsAttention = (user: Place): boolean => user.isInAttention && user.step.kind !== 'matmul';
  const isWeighing = step.kind === 'softmax' && users.some((user) => user.step.kind === 'matmul');
  place.feedsTrig = users.length > 0 && users.every((user) => isTrig(user.step) || user.feedsTrig);
  place.isScore = users.length > 0 && users.every((user) => takesScores(user.step) || passesScores(user));
  place.isInAttention = isWeighing || (place.isScore && users.some(feedsAttention));
  place.isOnlyScaled = users.every((user) => (isAddition(user.step) || user.step.kind === 'mul') && user.isOnlyScaled);
  if (step.kind === 'mean') place.factor = 1;
  for (const user of users) {
    const later = isAddition(user.step) ? user.factor : factorOf(user.step);
    if (later !== undefined) place.factor = Math.min(place.factor ?? 1, later);
  }
}

/** Adds what follows from a step's arguments, which have been through this already. */
function roleAt(place: Place): Role {
  const { step, args, isScore, factor } = place;
  const { kind } = step;
  const users = place.users.map((user) => user.step);
  place.isOfSums = isSum(step) || kind === 'constant' || (args.length > 0 && args.every((arg) => arg.isOfSums));
  const isPosition = kind === 'arange' || (kind === 'input' && step.isInteger);
  const keepsPositions = movesData(step) || ANGLE_STEPS.includes(kind);
  place.hasPositions = isPosition || (keepsPositions && args.some((arg) => arg.hasPositions));
  const left = isAddition(step) || kind === 'view' ? args[0].terms : 0;
  const right = isAddition(step) ? args[1].terms : 0;
  place.terms = kind === 'sum' || kind === 'matmul' ? lastOf(step.args[0]) : left + right;
  return {
    users,
    isStatistic: place.isOfSums || isScore || (users.length > 0 && users.every(isSum) && kind !== 'softmax'),
    isScore,
    isInAttention: place.isInAttention,
    isLastSum: kind === 'matmul' && place.isOnlyScaled,
    movedFactors: movedFactorsOf(factor, isScore, users),
    isAngle: place.feedsTrig && place.hasPositions,
    regroups: isAddition(step) && users.some((user) => isAddition(user) || isSum(user) || factorOf(user) !== undefined),
    addedTo: [right, left],
    factor,
    headroom: users.length > 0 ? HEADROOM : 1,
  };
}

function findRoles(formula: Formula): Map<Step, Role> {
  const places = new Map<Step, Place>();
  const placeOf = (step: Step): Place => places.get(step) as Place;
  for (const step of stepsOf(formula)) places.set(step, new Place(step, step.args.map(placeOf)));
  [...places.values()].reverse().forEach(learnFromUsers);
  const roles = new Map<Step, Role>();
  for (const place of places.values()) roles.set(place.step, roleAt(place));
  return roles;
}

const known = new WeakMap<Formula, ReadonlyMap<Step, Role>>();

/** The role of each step, in the order of `stepsOf`. */
export function rolesOf(formula: Formula): ReadonlyMap<Step, Role> {
  const roles = known.get(formula) ?? findRoles(formula);
  known.set(formula, roles);
  return roles;
}
