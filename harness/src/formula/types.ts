/** The types that follow from a `FormulaSpec`'s `params`, `inputs` and `compute`. */
import type { Expected } from '../expected.ts';
import type { Fault } from '../fault.ts';
import type { EdgeCase, Family, SomeOperands } from '../op-spec.ts';
import type { SomeOperand } from '../operand.ts';
import type { Condition, ParamsOf, ParamTable } from '../params.ts';
import type { ScaleOperands } from '../quant/scale-operands.ts';
import type { ScaledType } from '../quant/scaled-formats.ts';
import type { Stream } from '../random.ts';
import type { Source } from '../sources.ts';
import type { Tensor } from '../tensor.ts';
import type { FormulaTensor } from './tensor.ts';

/** A size param's name, or a number. */
export type Axis = string | number;

/** The axes, outermost first; or their sizes under their names, from the params. */
export type InputShape<P> = readonly Axis[] | { shape(params: P): Readonly<Record<string, number>> }['shape'];

/** The least and the greatest value, both included. */
export type Range = readonly number[];

export interface InputOptions<P> {
  readonly shape: InputShape<P>;
  /** `f32`, `i32`, or the name of the param that gives it. Default: `act_type`. */
  readonly type?: string;
  /** What the derived families keep to. An i32 input needs one. */
  readonly range?: Range | { range(params: P): Range }['range'];
  /** Of an i32 input: no value comes twice, as for the rows that a kernel writes. */
  readonly distinct?: boolean;
  /** The flag, or the values of params, without which the case has no such input. */
  readonly when?: Condition;
  /** Under `strided`, its rows are padded. Default: if it has two axes or more. */
  readonly padded?: boolean;
}

export type Input<P> = InputShape<P> | InputOptions<P>;

/** One tensor is the output `y`. An output that has an input's name updates that input. */
export type FormulaResult = FormulaTensor | Readonly<Record<string, FormulaTensor>>;

interface HasInputs {
  readonly inputs: object;
}

interface HasParams {
  readonly params: ParamTable;
}

export interface HasFormula extends HasInputs, HasParams {
  readonly outputTypes: object;
  compute(inputs: never, params: never): unknown;
}

type OptionalInputs<I> = { [Name in keyof I]: I[Name] extends { when: unknown } ? Name : never }[keyof I];

type ForEachInput<S extends HasInputs, Value> = {
  readonly [Name in Exclude<keyof S['inputs'], OptionalInputs<S['inputs']>>]: Value;
} & { readonly [Name in OptionalInputs<S['inputs']>]?: Value };

/** The first argument of `compute`: `FormulaInputs<MyOp>`. */
export type FormulaInputs<S extends HasInputs> = ForEachInput<S, FormulaTensor>;

/** The second argument of `compute`: `FormulaParams<MyOp>`. */
export type FormulaParams<S extends HasParams> = ParamsOf<S['params']>;

type NamesIn<Result> = 0 extends 1 & Result ? 'y' : Result extends FormulaTensor ? 'y' : keyof Result & string;
type OptionalKeys<Result> = 0 extends 1 & Result
  ? never
  : {
      [Name in keyof Result]-?: object extends Pick<Result, Name> ? Name : never;
    }[keyof Result];
type OutputNames<S extends HasFormula> = NamesIn<ReturnType<S['compute']>>;

type InputOperand<Given, Access> = Omit<SomeOperand, 'present'> & {
  readonly access: Access;
  readonly type: Given extends { type: infer Type } ? Type : 'act_type';
} & (Given extends { when: unknown } ? { present(): boolean } : unknown);

/** The inputs whose type may be a scaled format. */
type ScaledInputs<S extends HasInputs & HasParams> = {
  [Name in keyof S['inputs'] & string]: S['inputs'][Name] extends { type: infer Type extends keyof S['params'] }
    ? S['params'][Type] extends { values: readonly (infer Value)[] }
      ? Value extends ScaledType
        ? Name
        : never
      : never
    : never;
}[keyof S['inputs'] & string];

/** The operands of its kernels, as `OpSpec.operands` would state them. */
export type FormulaOperands<S extends HasFormula> = ScaleOperands<ScaledInputs<S>> & {
  readonly [Name in (keyof S['inputs'] & string) | OutputNames<S>]: SomeOperand &
    (Name extends keyof S['inputs']
      ? InputOperand<S['inputs'][Name], Name extends OutputNames<S> ? 'update' : 'read'>
      : {
          readonly access: 'write';
          readonly type: Name extends keyof S['outputTypes'] ? S['outputTypes'][Name] : 'act_type';
        } & (Name extends OptionalKeys<ReturnType<S['compute']>> ? { present(): boolean } : unknown));
};

export interface FormulaFamily<S extends HasInputs & HasParams>
  extends Omit<Family<FormulaParams<S>, SomeOperands>, 'draw'> {
  draw(params: FormulaParams<S>, stream: Stream): ForEachInput<S, Source | ArrayLike<number>>;
}

export type FormulaCase<S extends HasParams> = EdgeCase<FormulaParams<S>>;

type FaultOn<S extends HasFormula> = Fault<
  FormulaParams<S>,
  ForEachInput<S, Tensor>,
  { readonly [Name in OutputNames<S>]: Expected }
>;

/** A known fault: a wrong formula, or nothing where it makes no difference; or `outputs`, as for any op. */
export type FormulaFault<S extends HasFormula> =
  | FaultOn<S>
  | (Omit<FaultOn<S>, 'outputs'> & {
      compute(inputs: FormulaInputs<S>, params: FormulaParams<S>): FormulaResult | undefined;
    });
