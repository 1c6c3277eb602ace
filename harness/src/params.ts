export type ParamValue = number | string | boolean;
export type Params = Readonly<Record<string, ParamValue>>;

/**
 * A default may follow from the op's other sizes, as `rotary_dim` follows `head_dim`. Two may follow each other: the
 * one that asked first then reads as undefined.
 */
export type NumberDefault = number | ((sizes: Readonly<Record<string, number>>) => number);

/** A whole number. It appears in every case id, unless it is `added`. */
export interface SizeParam {
  readonly kind: 'size';
  readonly about: string;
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

export interface RealParam {
  readonly kind: 'real';
  readonly about: string;
  readonly default: NumberDefault;
  /** What random cases draw, besides the default. */
  readonly draws: readonly number[];
  /** Default: any finite value is valid. */
  readonly range?: 'positive' | 'not negative';
}

/** One of a list, whose first value is the default. A convention keeps its default unless a kernel accepts more. */
export interface ChoiceParam<Value extends string | boolean = string | boolean> {
  readonly kind: 'choice' | 'convention';
  readonly about: string;
  readonly values: readonly Value[];
}

/** It keeps its values in order, so that a kernel's types can follow the default. */
export interface ConventionParam<Values extends readonly (string | boolean)[]> extends ChoiceParam<Values[number]> {
  readonly kind: 'convention';
  readonly values: Values;
}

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

export function choice<const Value extends string>(about: string, values: readonly Value[]): ChoiceParam<Value> {
  return { kind: 'choice', about, values };
}

export function flag(about: string, byDefault: boolean): ChoiceParam<boolean> {
  return { kind: 'choice', about, values: [byDefault, !byDefault] };
}

export function convention<const Values extends readonly (string | boolean)[]>(
  about: string,
  values: Values,
): ConventionParam<Values> {
  return { kind: 'convention', about, values };
}

export function numbersIn(text: string): number[] {
  return [...new Set(text.match(/\b\d+\b/g))].map(Number);
}
