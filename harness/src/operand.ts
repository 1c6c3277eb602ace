import type { DType } from './dtype.ts';
import type { Params } from './params.ts';

/** `update` is read and then written, like a cache. A `write` operand starts dirty. */
export type Access = 'read' | 'write' | 'update';

/** One operand of an op. */
export interface Operand<P = Params> {
  readonly access: Access;
  /** A fixed type, or the name of the param that gives it. */
  readonly type: DType | (keyof P & string);
  /** The axes by name, outermost first. */
  shape(params: P): Readonly<Record<string, number>>;
  /** Whether the case has this operand. Default: always. */
  present?(params: P): boolean;
  /** Under `strided`, its last axis is padded. Quant blocks never are. */
  readonly padded?: boolean;
  /** An output that a kernel may leave untouched, like a stage of a fused block. */
  readonly optional?: boolean;
}

export type OperandTable<P = Params> = Readonly<Record<string, Operand<P>>>;

/** An operand in one case. */
export interface ResolvedOperand {
  readonly name: string;
  readonly access: Access;
  readonly dtype: DType;
  readonly shape: readonly number[];
  readonly axes: readonly string[];
  readonly padded: boolean;
}

/** What it takes to know an operand of some op, whatever its params are. */
export interface SomeOperand extends Omit<Operand<object>, 'type'> {
  readonly type: string;
}

type NamesWith<Table, A extends Access> = {
  [Name in keyof Table]: Table[Name] extends { access: A } ? Name : never;
}[keyof Table];
type OptionalNames<Table> = {
  [Name in keyof Table]: Table[Name] extends { present: unknown } ? Name : never;
}[keyof Table];

type ByName<Table, Names extends keyof Table, Value> = string extends keyof Table
  ? { readonly [name: string]: Value }
  : { readonly [Name in Exclude<Names, OptionalNames<Table>>]: Value } & {
      readonly [Name in Extract<Names, OptionalNames<Table>>]?: Value;
    };

/** One value for each operand that the op reads. */
export type ForInputs<Table, Value> = ByName<Table, NamesWith<Table, 'read' | 'update'>, Value>;
/** One value for each operand that the op writes. */
export type ForOutputs<Table, Value> = ByName<Table, NamesWith<Table, 'write' | 'update'>, Value>;
export type ForOperands<Table, Value> = ByName<Table, keyof Table, Value>;
