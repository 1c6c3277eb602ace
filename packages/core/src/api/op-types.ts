// The types of an op's params and operands, read from its spec and narrowed to what a kernel accepts.
import type { CONVENTIONS } from '@opdiff/harness/conventions';
import type { DType, FORMATS } from '@opdiff/harness/dtype';
import type { ForOperands, SomeOperand } from '@opdiff/harness/operand';
import type { ParamsOf, ParamTable } from '@opdiff/harness/params';
import type { Ops } from '@opdiff/ops/index';

/** An instance of a subclass of `OpSpec`. */
export interface Spec {
  readonly name: string;
  readonly params: ParamTable;
  readonly operands: Readonly<Record<string, SomeOperand>>;
}

export type SpecOrClass = Spec | (new () => Spec);
export type InstanceOf<Given> = Extract<Given extends new () => infer Instance ? Instance : Given, Spec>;

/** The spec of a built-in op's name, or a user's own spec as it is. */
export type SpecOf<Op> = Op extends keyof Ops ? Extract<Ops[Op], Spec> : InstanceOf<Op>;
export type OpOrSpec = keyof Ops | SpecOrClass;

/** Shows an intersection or a mapped type as the plain object that it is. */
export type Plain<T> = { [Key in keyof T]: T[Key] } & {};

/** A formula gets two more conventions, unless it lists its own. */
type Free<S extends Spec> = S extends { readonly inputs: object }
  ? 'act_type' extends keyof S['params']
    ? never
    : 'act_type' | 'strided'
  : never;
type TableOf<S extends Spec> = S['params'] & Pick<typeof CONVENTIONS, 'offsets' | Free<S>>;

type ConventionsIn<Table> = {
  [Name in keyof Table as Table[Name] extends { kind: 'convention' } ? Name : never]: Table[Name] extends {
    values: infer Values extends readonly unknown[];
  }
    ? Values
    : never;
};

/** The values of each of an op's conventions, the default first. */
type Conventions<S> = S extends Spec ? ConventionsIn<TableOf<S>> : never;
type NamesIn<Union> = Union extends unknown ? keyof Union : never;
type ListedIn<Union, Name> = Union extends unknown ? (Name extends keyof Union ? Union[Name] : never) : never;
type ElementOf<List> = List extends readonly (infer Element)[] ? Element : never;
type FirstOf<List, Count, Taken extends unknown[] = []> = Taken['length'] extends Count
  ? Taken[number]
  : List extends readonly [infer First, ...infer Rest]
    ? FirstOf<Rest, Count, [...Taken, First]>
    : Taken[number] | ElementOf<List>;
/** How many of a convention's values a kernel gets if it lists none. */
type Unasked<Param> = Param extends { unasked: infer Count } ? Count : 1;

/** What `accepts` may hold for these ops. */
export type AcceptsOf<S> = {
  readonly [Name in NamesIn<Conventions<S>>]?: readonly ElementOf<ListedIn<Conventions<S>, Name>>[];
};

/** `Given`, if it names only conventions of these ops and values of them. */
export type CheckedAccepts<Given, S> = Given &
  AcceptsOf<S> & { readonly [Name in Exclude<keyof Given, keyof AcceptsOf<S>>]: never };

/** A kernel's list for a convention replaces its backend's. */
export type Merged<OfBackend, OfKernel> = Omit<OfBackend, keyof OfKernel> & OfKernel;

/** The params that a kernel which accepts this can meet. */
export type KernelParams<S extends Spec, Accepted> = Plain<{
  readonly [Name in keyof ParamsOf<TableOf<S>>]: Name extends keyof Conventions<S>
    ? Name extends keyof Accepted
      ? ElementOf<Accepted[Name]>
      : FirstOf<Conventions<S>[Name], Unasked<TableOf<S>[Name & keyof TableOf<S>]>>
    : ParamsOf<TableOf<S>>[Name];
}>;

/** f16 and bf16 are held as their bits, and quant types as packed blocks. */
export type ArrayOf<Type> = Type extends DType
  ? (typeof FORMATS)[Type]['array']['prototype']
  : Float32Array | Int32Array | Uint16Array;

type TypeOf<Operand, Params> = Operand extends { type: infer Type }
  ? Type extends keyof Params
    ? Params[Type]
    : Type
  : never;

type Present<S extends Spec> = ForOperands<S['operands'], unknown>;

/** Each operand as the typed array of its type. */
export type HostOperandsOf<S extends Spec, Params> = Plain<{
  [Name in keyof Present<S>]: ArrayOf<TypeOf<S['operands'][Name & string], Params>>;
}>;
