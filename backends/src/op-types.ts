import type { OpSpec } from '@opdiff/harness/op-spec';
import type { ForOperands } from '@opdiff/harness/operand';
import type { ParamsOf } from '@opdiff/harness/params';
import type { OpName, Ops } from '@opdiff/ops/index';

type SpecOf<Name extends OpName> = Extract<Ops[Name], Pick<OpSpec, 'params' | 'operands'>>;

/** The params that a kernel of this op gets. */
export type OpParams<Name extends OpName> = ParamsOf<SpecOf<Name>['params']>;
/** One `Value` for each operand of this op. */
export type OpOperands<Name extends OpName, Value> = ForOperands<SpecOf<Name>['operands'], Value>;
