/** Runs a formula in float64, carrying each element's radius from step to step. */
import { radiusIn } from '../compare.ts';
import { type HostType, isNarrow } from '../dtype.ts';
import type { Expected } from '../expected.ts';
import type { ExpectedOutputs, Tensors } from '../fault.ts';
import { cached } from '../helpers.ts';
import type { Arithmetic } from '../precision.ts';
import { valuesOf } from '../tensor.ts';
import { evaluateAlongAxis, isAlongAxis } from './along-axis.ts';
import type { StepContext } from './context.ts';
import { evaluateFunction, evaluateWhere } from './elementwise.ts';
import { Holding } from './holding.ts';
import { evaluateMatmul } from './matmul.ts';
import { type Role, rolesOf } from './roles.ts';
import { concatenated, decodedRows, packed, type Rows, rowsOf, selected } from './rows.ts';
import { evaluateSoftmaxProduct, isSoftmaxProduct } from './softmax-product.ts';
import { behindViews, type Formula, isDense, layoutOf, movesData, type Step, sourceOf } from './step.ts';
import { arithmeticOfStep, isOfSoftmax } from './step-arithmetic.ts';

/** One call of a formula. */
export interface FormulaCall {
  readonly formula: Formula;
  readonly inputs: Tensors;
  readonly outputTypes: Readonly<Record<string, HostType>>;
}

/** With these steps alone, whole numbers stay whole in any order. */
const KEEPING_WHOLE = [
  'add',
  'sub',
  'mul',
  'square',
  'neg',
  'abs',
  'maximum',
  'minimum',
  'where',
  'amax',
  'sum',
  'cumsum',
  'matmul',
];

/** These are worked out only if a step asks: a product reads them where they lie, or takes them in. */
const ON_DEMAND = new Set<Step['kind']>(['input', 'view', 'indexSelect', 'softmax']);

export class Evaluation {
  protected readonly call: FormulaCall;
  protected readonly arithmetic: Arithmetic;
  private readonly roles: ReadonlyMap<Step, Role>;
  private readonly holdings = new Map<string | Step, Holding>();
  private readonly results = new Map<Step, Expected>();
  private readonly loadRadii = new WeakMap<Expected, Map<string, Float64Array>>();
  private wholeNumbers: boolean | undefined;

  constructor(call: FormulaCall, arithmetic: Arithmetic) {
    this.call = call;
    this.arithmetic = arithmetic;
    this.roles = rolesOf(call.formula);
  }

  /** Each output in arrays of its own. One that only copies stored numbers has no radius. */
  outputs(): ExpectedOutputs {
    const steps = [...this.roles.keys()];
    const freedAfter = new Map<Step | undefined, Step[]>();
    for (const [step, user] of this.lastUses(steps)) cached(freedAfter, user, () => []).push(step);
    for (const step of steps) {
      if (ON_DEMAND.has(step.kind)) continue;
      this.result(step);
      for (const held of freedAfter.get(step) ?? []) this.results.delete(held);
    }
    const taken = new Set<Float64Array>();
    const outputs = Object.entries(this.call.formula).map(([name, step]): [string, Expected] => {
      const { value, radius } = this.result(step);
      const isShared = taken.has(value) || behindViews(step).args.length === 0;
      taken.add(value);
      return [name, isShared ? { value: value.slice(), radius: radius?.slice() } : { value, radius }];
    });
    return Object.fromEntries(outputs);
  }

  /** Whether an intermediate was past the range of the declared operands. */
  get hasOverflowed(): boolean {
    return [...this.holdings.values()].some(({ hasOverflowed }) => hasOverflowed);
  }

  protected roleOf(step: Step): Role {
    return this.roles.get(step) as Role;
  }

  protected result(step: Step): Expected {
    const result = this.results.get(step) ?? this.compute(step);
    this.results.set(step, result);
    return result;
  }

  protected stored(step: Step): Rows {
    return rowsOf(this.asUsed(sourceOf(step)), step.shape, layoutOf(step));
  }

  protected compute(step: Step): Expected {
    const { kind, args, shape } = step;
    switch (kind) {
      case 'input':
        return { value: valuesOf(this.call.inputs[step.name]) };
      case 'arange':
        return { value: new Float64Array(shape[0]).map((_, index) => index) };
      case 'constant': {
        const holding = this.holdingFor(step);
        // An index is exact in any declared format. It gets a radius only where it is loaded as a float.
        const hasNoRadius = (value: number): boolean =>
          step.isInteger ? Math.fround(value) === value : holding.constantRadius(value) === 0;
        const isExact = this.arithmetic.valuesOnly || step.values.every(hasNoRadius);
        return {
          value: step.values,
          radius: isExact ? undefined : step.values.map((value) => holding.constantRadius(value)),
        };
      }
      case 'view': {
        const source = this.result(args[0]);
        const rows = rowsOf(source, shape, step.layout);
        const isWhole = isDense(shape, step.layout) && rows.starts.length * rows.length === source.value.length;
        return isWhole ? source : packed(rows);
      }
      case 'indexSelect': {
        const [source, indices] = [args[0], this.asUsed(args[1])];
        const isInDoubt = indices.radius?.some((doubt) => doubt !== 0);
        if (source.kind === 'input' && step.axis === 0 && source.shape.length > 1 && !isInDoubt) {
          return { value: decodedRows(this.call.inputs[source.name], indices.value) };
        }
        const { value, radius } = this.asUsed(source);
        const select = (from: Float64Array): Float64Array => selected(from, source.shape, step.axis, indices.value);
        return { value: select(value), radius: isInDoubt ? select(value).fill(Infinity) : radius && select(radius) };
      }
      case 'sources': {
        const { value: places, radius: doubts } = this.asUsed(args[0]);
        const value = new Float64Array(shape[0]).map((_, place) => place);
        for (const [index, place] of places.entries()) value[place] = shape[0] + index;
        return { value, radius: doubts?.some((doubt) => doubt !== 0) ? value.map(() => Infinity) : undefined };
      }
      case 'cat': {
        const given = args.map((arg) => this.asUsed(arg));
        if (args.length === 1 && behindViews(args[0]).args.length > 0) return given[0];
        const join = (parts: Float64Array[]): Float64Array => concatenated(parts, shape, step.axis);
        const radii = given.some(({ radius }) => radius)
          ? given.map((part) => this.radiiOf(part, this.holdingFor(step)))
          : undefined;
        return { value: join(given.map(({ value }) => value)), radius: radii && join(radii) };
      }
      case 'tampered':
        return step.change(...args.map((arg) => this.result(arg)));
      case 'where':
        return evaluateWhere(step, this.contextOf(step));
      case 'matmul':
        return (isSoftmaxProduct(step) ? evaluateSoftmaxProduct : evaluateMatmul)(step, this.contextOf(step));
      default:
        return isAlongAxis(kind)
          ? evaluateAlongAxis(step, kind, this.contextOf(step))
          : evaluateFunction(step, kind, this.contextOf(step));
    }
  }

  private contextOf(step: Step): StepContext {
    const role = this.roleOf(step);
    const holding = this.holdingOf(step);
    const loaded = (arg: Step): Rows => {
      if (this.arithmetic.valuesOnly) return this.stored(arg);
      const source = this.asUsed(sourceOf(arg));
      const radius =
        sourceOf(arg).kind === 'constant'
          ? (source.radius ?? source.value.map((value) => holding.constantRadius(value)))
          : this.radiiOf(source, holding);
      return rowsOf({ value: source.value, radius }, arg.shape, layoutOf(arg));
    };
    // Only on demand, as it decodes every input.
    const isExactProbe = (): boolean => !this.arithmetic.valuesOnly && this.isExactProbe();
    const { inputs, outputTypes } = this.call;
    const { operands, accumulate } = holding.arithmetic;
    const isStoredIn = (format: string): boolean =>
      format === 'f32' || Object.values(outputTypes).every((type) => type === format);
    return {
      role,
      holding,
      declared: this.arithmetic,
      isRoundedByStore: holding.isNarrow && role.users.length === 0 && isStoredIn(operands) && isStoredIn(accumulate),
      inputs,
      get isExactProbe() {
        return isExactProbe();
      },
      loaded,
      result: (arg) => this.result(arg),
      stored: (arg) => this.stored(arg),
    };
  }

  /** Tiles repeat a few kinds of step many times. */
  private holdingOf(step: Step): Holding {
    const role = this.roleOf(step);
    const isStatistic = role.isStatistic && step.heldIn !== 'f16';
    const create = (): Holding => new Holding(arithmeticOfStep(step, role, this.arithmetic), isStatistic);
    if (step.kind === 'matmul') return cached(this.holdings, step, create);
    const key = `${role.isAngle}${role.isStatistic}${isOfSoftmax(step, role)}${role.isInAttention}${step.heldIn}`;
    return cached(this.holdings, key, create);
  }

  /** For a step that computes nothing itself: that of a step that uses it, an angle first. */
  private holdingFor(step: Step): Holding {
    const { users } = this.roleOf(step);
    return this.holdingOf(users.find((user) => this.roleOf(user).isAngle) ?? users[0] ?? step);
  }

  /** A kernel may go on from an output as it has stored it, in that output's type. */
  private asUsed(step: Step): Expected {
    const result = this.result(step);
    const { formula, outputTypes } = this.call;
    const name = Object.keys(formula).find((output) => behindViews(formula[output]) === behindViews(step));
    const { value, radius } = result;
    if (name === undefined || radius === undefined || !isNarrow(outputTypes[name])) return result;
    return { value, radius: radius.map((each, i) => radiusIn(outputTypes[name], value[i], each)) };
  }

  private radiiOf(result: Expected, holding: Holding): Float64Array {
    if (result.radius !== undefined) return result.radius;
    const byFormat = cached(this.loadRadii, result, () => new Map());
    return cached(byFormat, holding.arithmetic.operands, () => holding.loadRadii(result.value));
  }

  private isExactProbe(): boolean {
    this.wholeNumbers ??=
      [...this.roles.keys()].every(
        (step) => step.isInteger || step.kind === 'input' || movesData(step) || KEEPING_WHOLE.includes(step.kind),
      ) &&
      Object.values(this.call.inputs).every((input) => input === undefined || valuesOf(input).every(Number.isInteger));
    return this.wholeNumbers;
  }

  /** For each step that no output needs, the last step that does. Then its memory is free. */
  private lastUses(steps: readonly Step[]): Map<Step, Step | undefined> {
    const lastUses = new Map<Step, Step | undefined>();
    const use = (step: Step, user: Step | undefined): void => {
      lastUses.set(step, user);
      if (ON_DEMAND.has(step.kind)) for (const arg of step.args) use(arg, user);
    };
    for (const step of steps) if (!ON_DEMAND.has(step.kind)) for (const arg of step.args) use(arg, step);
    for (const output of Object.values(this.call.formula)) use(output, undefined);
    return lastUses;
  }
}
