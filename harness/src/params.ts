export type ParamValue = number | string | boolean;
export type Params = Readonly<Record<string, ParamValue>>;

/**
 * A default may follow from the op's other sizes, as `rotary_dim` follows `head_dim`. Two may follow each other: the
 * one that asked first then reads as undefined.
 */
export type NumberDefault = number | ((sizes: Readonly<Record<string, number>>) => number);

/** A flag that must be true, or for each of some params the values that will do. */
export type Condition = string | Readonly<Record<string, readonly ParamValue[]>>;

interface AnyParam {
  readonly about: string;
  /** It matters only then, and otherwise keeps its default. A kernel that lacks a convention so never meets its params. */
  readonly when?: Condition;
}

/** A whole number. It appears in every case id, unless it is `added`. */
export interface SizeParam extends AnyParam {
  readonly kind: 'size';
  readonly default: NumberDefault;
  /** The least valid value. Default: 1. */
  readonly min?: number;
  /** Random cases draw up to this. Named cases and users may go past it. */
  readonly drawUpTo: number;
  /** Values of real models, which random cases favour and kernels for one shape are likely to support. */
  readonly typical?: readonly number[];
  /** The largest of a real model, where that is past 65,535. A thin case goes there. */
  readonly largest?: number;
  /** It may change between runs of one prepared program, so no shape depends on it. */
  readonly varying?: boolean;
  /** The op had cases before it had this size. Ids leave it out at its default, so that those cases keep their bytes. */
  readonly added?: boolean;
}

export interface RealParam extends AnyParam {
  readonly kind: 'real';
  readonly default: NumberDefault;
  /** What random cases draw, besides the default. */
  readonly draws: readonly number[];
  /** Default: any finite value is valid. */
  readonly range?: 'positive' | 'not negative';
}

/** One of a list, whose first value is the default. A convention keeps its default unless a kernel accepts more. */
export interface ChoiceParam<Value extends string | boolean = string | boolean> extends AnyParam {
  readonly kind: 'choice' | 'convention';
  readonly values: readonly Value[];
  /** How many of a convention's first values a kernel gets if it lists none. Default: 1. */
  readonly unasked?: number;
}

/** It keeps its values in order, so that a kernel's types can follow the default. */
export interface ConventionParam<Values extends readonly (string | boolean)[]> extends ChoiceParam<Values[number]> {
  readonly kind: 'convention';
  readonly values: Values;
}

type ConventionOptions = Pick<ChoiceParam, 'when' | 'unasked'>;

export type Param = SizeParam | RealParam | ChoiceParam;
export type ParamTable = Readonly<Record<string, Param>>;

export type Poison = 'huge' | 'nan';

/** The params that every op has. */
export type CommonParams = { readonly input: string; readonly poison: Poison; readonly offsets: boolean };

type ValueOf<P> = P extends ChoiceParam<infer Value> ? Value : number;

/** The values that a table of params describes. */
export type ParamsOf<Table extends ParamTable> = {
  readonly [Name in keyof Table]: ValueOf<Table[Name]>;
} & CommonParams;

export function size(about: string, options: Omit<SizeParam, 'kind' | 'about'>): SizeParam {
  return { kind: 'size', about, ...options };
}

export function real(about: string, options: Omit<RealParam, 'kind' | 'about'>): RealParam {
  return { kind: 'real', about, ...options };
}

export function choice<const Value extends string>(
  about: string,
  values: readonly Value[],
  options?: Pick<AnyParam, 'when'>,
): ChoiceParam<Value> {
  return { kind: 'choice', about, values, ...options };
}

export function flag(about: string, byDefault: boolean, options?: Pick<AnyParam, 'when'>): ChoiceParam<boolean> {
  return { kind: 'choice', about, values: [byDefault, !byDefault], ...options };
}

export function convention<const Values extends readonly (string | boolean)[], const Options extends ConventionOptions>(
  about: string,
  values: Values,
  options?: Options,
): ConventionParam<Values> & Options {
  return { kind: 'convention', about, values, ...(options as Options) };
}

/** The values that every kernel must take, unless it lists its own. */
export function unaskedValues({ kind, values, unasked = 1 }: ChoiceParam): readonly ParamValue[] {
  return kind === 'choice' ? values : values.slice(0, unasked);
}

/** For each param that its `when` names, the values that turn it on. */
export function switchesOf({ when = {} }: Pick<Param, 'when'>): [string, readonly ParamValue[]][] {
  return Object.entries(typeof when === 'string' ? { [when]: [true] } : when);
}

export function isOn(param: Pick<Param, 'when'>, params: Params): boolean {
  return param.when === undefined || switchesOf(param).every(([name, values]) => values.includes(params[name]));
}

/** Its `when`, as in `frequencies=yarn or llama3`. */
export function describeSwitches(param: Param): string {
  return switchesOf(param)
    .map(([name, values]) => `${name}=${values.join(' or ')}`)
    .join(' and ');
}

export function numbersIn(text: string): number[] {
  return [...new Set(text.match(/\b\d+\b/g))].map(Number);
}
