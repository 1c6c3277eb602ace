import type { ExpectedOutputs, Tensors } from '../fault.ts';
import { type EdgeCase, type Family, OpSpec, type SomeOperands } from '../op-spec.ts';
import type { Params, ParamTable } from '../params.ts';
import type { Arithmetic } from '../precision.ts';
import { DERIVED_PARTS, type DerivedPart, derive, type GivenSpec } from './derive.ts';
import type { FormulaOperands, FormulaResult, Input } from './types.ts';

const derivedSpecs = new WeakMap<FormulaSpec, OpSpec>();

/** An op from its formula. The values, the bound, input families, cases and faults all follow from `compute`. */
export abstract class FormulaSpec extends OpSpec<ParamTable, SomeOperands, { readonly name: string }> {
  /** The conventions `act_type` and `strided` are added, unless `act_type` is among them. */
  abstract override readonly params: ParamTable;
  abstract readonly inputs: Readonly<Record<string, Input<never>>>;

  /** The outputs by name, in tensor methods. It gets no numbers to look at, only shapes and params. */
  abstract compute(inputs: never, params: never): FormulaResult;

  /** `f32`, `i32` or a param's name, for outputs that are not in `act_type`. */
  readonly outputTypes: object = {};
  /**
   * Each output's `shape` and `when`, as for an input. With these and `work`, planning need not trace a long formula.
   * `problem` must then be whole.
   */
  declare readonly outputShapes?: Readonly<Record<string, Input<never>>>;
  /** More families, beside the derived ones. One named `uniform` takes the place of `unit`, as the default. */
  readonly families: Readonly<Record<string, Family<Params, SomeOperands>>> = {};
  /** More cases, beside the derived ones. */
  readonly cases: readonly EdgeCase<Params>[] = [];
  /** What is derived. Leave a part out only if the spec's own does its work. */
  readonly derives: readonly DerivedPart[] = DERIVED_PARTS;
  /** For the docs. Default: written out from `compute`. */
  readonly formula: string = '';
  readonly bound: string = 'carried through the formula, step by step';

  get operands(): FormulaOperands<this> {
    return this.completed().operands as FormulaOperands<this>;
  }

  reference(inputs: Tensors, params: Params, arithmetic: Arithmetic): ExpectedOutputs {
    return this.completed().reference(inputs, params, arithmetic);
  }

  /** A subclass's fields exist only after this class's constructor, so they are read on first use. */
  override completed(): OpSpec {
    const spec = derivedSpecs.get(this) ?? derive(this as object as GivenSpec);
    derivedSpecs.set(this, spec);
    return spec;
  }
}
