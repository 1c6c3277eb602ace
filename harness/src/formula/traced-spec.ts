/** An op whose formula a client traces from a function of its own, anew for each case's sizes. */
import { elementName, formatValue } from '../compare.ts';
import { elementCount, type FloatType, roundUp } from '../dtype.ts';
import { UsageError } from '../errors.ts';
import type { ExpectedOutputs } from '../fault.ts';
import { mapRecord } from '../helpers.ts';
import { type Params, type SizeParam, size } from '../params.ts';
import { valuesOf } from '../tensor.ts';
import type { FormulaCall } from './evaluate.ts';
import { FormulaSpec } from './formula-spec.ts';
import { formulaOfSteps, numberIn, type SentFormula } from './from-steps.ts';
import { UnevenSplit } from './shapes.ts';
import { stepsOf } from './step.ts';
import type { FormulaTensor } from './tensor.ts';
import { byAxis } from './trace.ts';
import type { FormulaResult, InputOptions } from './types.ts';

/** A sum of products, of sizes' names and numbers. */
type Axis = readonly (readonly (string | number)[])[];

interface DescribedInput {
  readonly shape: readonly Axis[];
  readonly dtype: string;
  readonly range?: readonly string[];
  readonly below?: Axis;
  readonly distinct?: boolean;
}

interface DescribedSize {
  readonly default: number;
  readonly multiple?: number;
  readonly most?: number;
  readonly values?: readonly number[];
}

interface Description {
  readonly dtype: FloatType;
  readonly inputs: Readonly<Record<string, DescribedInput>>;
  readonly outputs: Readonly<Record<string, string>>;
  readonly sizes: Readonly<Record<string, DescribedSize>>;
}

type Sizes = Readonly<Record<string, number>>;
type Reply = SentFormula & { readonly impossible?: string };

/** Sends a `formula` request, and waits for the reply. */
export type AskFormula = (sizes: Sizes, inputs?: readonly Float64Array[]) => object;

const DRAWN_UP_TO = { inner: 1100, outer: 70 };
const MAX_REPLIES_KEPT = 4096;
/** float64 has 29 bits more than f32, so PyTorch's own errors are far below this share of a radius. */
const SHARE_OF_RADIUS = 2 ** -10;
/** At a tie these may go either way in float64 too, and then the whole radius counts. */
const JUMPING = ['eq', 'lt', 'le', 'floor', 'round', 'toE4m3', 'toE5m2'];

function sizeOf(axis: Axis, params: Params): number {
  const productOf = (term: Axis[number]): number =>
    term.reduce<number>((product, factor) => product * Number(params[factor] ?? factor), 1);
  return axis.reduce((total, term) => total + productOf(term), 0);
}

function nameOf([[first, ...factors], ...terms]: Axis): string | undefined {
  return typeof first === 'string' && factors.length + terms.length === 0 ? first : undefined;
}

function inputOf({ shape, dtype, range, below, distinct }: DescribedInput, usual: string): InputOptions<Params> {
  // A device has no operand without an axis.
  const axes = shape.length > 0 ? shape : [[[1]]];
  return {
    shape: (params) =>
      byAxis(
        axes.map((axis) => sizeOf(axis, params)),
        axes.map(nameOf),
      ),
    type: dtype === usual ? 'act_type' : dtype,
    range: below ? (params) => [0, sizeOf(below, params) - 1] : range?.map(numberIn),
    distinct,
  };
}

function paramOf(name: string, { inputs, sizes }: Description): SizeParam {
  const { default: usual, multiple = 1, most = Infinity, values } = sizes[name];
  const isInner = Object.values(inputs).some(({ shape, below }) => !below && shape.at(-1)?.flat().includes(name));
  const drawUpTo = values?.at(-1) ?? Math.min(Math.max(DRAWN_UP_TO[isInner ? 'inner' : 'outer'], 4 * multiple), most);
  return size('an axis of the inputs', { default: usual, min: values?.[0] ?? multiple, drawUpTo, typical: values });
}

export class TracedSpec extends FormulaSpec {
  readonly name: string;
  readonly params: Readonly<Record<string, SizeParam>>;
  readonly inputs: Readonly<Record<string, InputOptions<Params>>>;
  override readonly outputTypes: object;
  /** A product's term costs the reference about this much less than an element, and attention must get past 1,024 tokens. */
  readonly termsAsOne = 64;
  override readonly leastWork: number;
  readonly indexed: readonly (readonly [string, ...string[]])[];
  private readonly ask: AskFormula;
  private readonly described: Description;
  private readonly replies = new Map<string, Reply>();
  private readonly constants = new Map<number, FormulaTensor>();
  private readonly crossChecked = new Set<string>();

  constructor(name: string, description: object, ask: AskFormula) {
    super();
    const described = description as Description;
    const { inputs, outputs, sizes, dtype } = described;
    this.name = name;
    this.ask = ask;
    this.described = described;
    this.params = mapRecord(sizes, (_, axis) => paramOf(axis, described));
    this.inputs = mapRecord(inputs, (input) => inputOf(input, dtype));
    this.outputTypes = mapRecord(outputs, (type) => (type === dtype ? 'act_type' : type));
    this.indexed = Object.values(inputs).flatMap(({ shape, below }) => {
      const name = below && nameOf(below);
      return name ? [[name, ...shape.flatMap((axis) => nameOf(axis) ?? [])] as const] : [];
    });
    const least = mapRecord(this.params, ({ min = 1 }) => min);
    const largest = Object.entries(sizes).map(([axis, { values }]) => ({
      ...least,
      [axis]: values?.at(-1) ?? least[axis],
    }));
    const elementsAt = (at: Sizes): number =>
      Object.values(inputs).reduce(
        (total, { shape }) => total + elementCount(shape.map((axis) => sizeOf(axis, at))),
        0,
      );
    this.leastWork = Math.max(...[least, ...largest].map(elementsAt));
  }

  compute(inputs: Readonly<Record<string, FormulaTensor>>, params: Params): FormulaResult {
    const reply = this.replyTo(params);
    if (reply.impossible !== undefined) throw new UnevenSplit(reply.impossible);
    const shaped = mapRecord(this.described.inputs, ({ shape }, name) =>
      shape.length > 0 ? inputs[name] : inputs[name].squeeze(0),
    );
    return formulaOfSteps(reply, shaped, this.constants);
  }

  override problem(params: Params): string | undefined {
    const allowed = this.allowed(params);
    const stray = Object.keys(allowed).find((name) => allowed[name] !== params[name]);
    if (stray === undefined) return this.replyTo(params).impossible;
    const { values, multiple, most = Infinity } = this.described.sizes[stray];
    if (Number(params[stray]) > most) return `${stray} must be at most ${most}`;
    return `${stray} must be ${values ? values.join(' or ') : `a multiple of ${multiple}`}`;
  }

  /** Where sizes depend on each other, as heads do on kv_heads, one becomes a multiple of another. */
  override repair(params: Params): Sizes {
    const allowed = this.allowed(params);
    const isPossible = (each: Sizes): boolean => this.replyTo(each).impossible === undefined;
    if (isPossible(allowed)) return allowed;
    const sizes = Object.entries(allowed);
    const changed = sizes.flatMap(([name, own]) =>
      sizes.filter(([, other]) => own % other !== 0).map(([, other]) => ({ ...allowed, [name]: roundUp(own, other) })),
    );
    const growth = (each: Sizes): number => sizes.reduce((total, [name, own]) => (total * each[name]) / own, 1);
    const tries = changed.map((each) => this.allowed(each)).sort((a, b) => growth(a) - growth(b));
    return tries.find(isPossible) ?? allowed;
  }

  /** Holds the trace of each set of sizes, once, to what the function itself gives in float64. */
  crossCheck({ formula, inputs }: FormulaCall, params: Params, expected: ExpectedOutputs): void {
    const sizes = this.sizesIn(params);
    const at = Object.entries(sizes)
      .map((pair) => pair.join('='))
      .join(',');
    if (this.crossChecked.has(at)) return;
    this.crossChecked.add(at);
    const values = Object.keys(this.inputs).map((name) => valuesOf(inputs[name]));
    const { impossible, payloads } = this.ask(sizes, values) as Reply;
    if (impossible !== undefined) throw new UsageError(`${this.name} cannot run in float64 at ${at}: ${impossible}`);
    const jumps = stepsOf(formula).some(
      ({ kind, args }) => JUMPING.includes(kind) && args.some((arg) => !arg.isInteger),
    );
    for (const [index, [name, { value, radius }]] of Object.entries(expected).entries()) {
      const own = payloads[index];
      const allowed = (i: number): number =>
        (radius?.[i] ?? 0) * (jumps ? 1 : SHARE_OF_RADIUS) + 2 ** -40 * Math.abs(value[i]);
      const wrong = value.findIndex(
        (each, i) => Number.isFinite(each) && allowed(i) < Infinity && !(Math.abs(each - own[i]) <= allowed(i)),
      );
      if (wrong === -1) continue;
      throw new UsageError(
        `the trace of ${this.name} is not what its reference computes. At ${at}, ${elementName(name, wrong, formula[name].shape)} is ${formatValue(value[wrong])} by the trace, and ${formatValue(own[wrong])} in float64. A reference must give the same for the same inputs, and read no memory that it has not written`,
      );
    }
  }

  private sizesIn(params: Params): Sizes {
    return mapRecord(this.params, (_, name) => Number(params[name]));
  }

  /** Each size, raised to the next value that it may have, or else its largest. */
  private allowed(params: Params): Sizes {
    return mapRecord(this.described.sizes, ({ multiple = 1, most = Infinity, values }, name) => {
      const wanted = Math.min(Math.max(Number(params[name]), 1), most);
      return values ? (values.find((value) => value >= wanted) ?? Math.max(...values)) : roundUp(wanted, multiple);
    });
  }

  private replyTo(params: Params): Reply {
    const sizes = this.sizesIn(params);
    const key = Object.values(sizes).join();
    const reply = this.replies.get(key) ?? (this.ask(sizes) as Reply);
    if (this.replies.size >= MAX_REPLIES_KEPT) this.replies.clear();
    this.replies.set(key, reply);
    return reply;
  }
}
