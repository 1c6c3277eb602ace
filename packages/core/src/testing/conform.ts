import { completePrecision } from '@opdiff/backends/kernel-table';
import { caseId, completeParams, operandsOf, paramsProblem, paramTable } from '@opdiff/harness/case';
import { findOp } from '@opdiff/harness/case-id';
import { BLOCKS, elementCount, isQuant } from '@opdiff/harness/dtype';
import { UsageError } from '@opdiff/harness/errors';
import type { Tensors } from '@opdiff/harness/fault';
import { judgedPart } from '@opdiff/harness/judged-part';
import type { OpSpec } from '@opdiff/harness/op-spec';
import type { ForInputs, ResolvedOperand } from '@opdiff/harness/operand';
import type { Params, ParamsOf } from '@opdiff/harness/params';
import { F32_ARITHMETIC, type Precision } from '@opdiff/harness/precision';
import { type Tensor, type TensorData, tensorOfValues, typedView } from '@opdiff/harness/tensor';
import { describeJudgement, judge, provesNothing } from '@opdiff/harness/trial/judge';
import { ANYTHING, fields, validate } from '@opdiff/harness/validate';
import { ALL_OPS } from '@opdiff/ops/index';
import type { OpOrSpec, Plain, SpecOf } from '../api/op-types.ts';
import { ownSpecs } from '../load/own-specs.ts';

/** One call of an op, on inputs of your own. */
export interface OpCall<Op extends OpOrSpec> {
  /** Those left out take their defaults. */
  readonly params: Partial<Omit<ParamsOf<SpecOf<Op>['params']>, 'input' | 'poison' | 'offsets'>>;
  /** Dense and row-major, as they were before the call: the array that a host kernel gets, or numbers to round. */
  readonly inputs: Plain<ForInputs<SpecOf<Op>['operands'], ArrayLike<number>>>;
  /** What the kernel computes in. Default: f32. */
  readonly precision?: Partial<Precision>;
  /** It ran on a GPU, whose `sin`, `cos` and `tanh` get WGSL's allowance. Default: false. */
  readonly gpu?: boolean;
}

/** What a matcher has found, in words that fit either way. */
export interface MatcherVerdict {
  readonly holds: boolean;
  readonly text: string;
}

type Arrays = Readonly<Record<string, ArrayLike<number> | undefined>>;
type SomeCall = Omit<OpCall<OpOrSpec>, 'params' | 'inputs'> & { readonly params?: object; readonly inputs?: object };

function isArray(value: unknown): value is ArrayLike<number> {
  return Array.isArray(value) || ArrayBuffer.isView(value);
}

function tensorOf({ name, dtype, shape, axes }: ResolvedOperand, given: unknown): Tensor {
  // By name, since a test environment may have typed arrays of its own.
  const stored = typedView(dtype, new Uint8Array()).constructor.name;
  const wanted = `a ${stored} of ${dtype}${isQuant(dtype) ? ' blocks' : ', or flat numbers'}`;
  if (!isArray(given)) throw new UsageError(`${name} is missing: give ${wanted}`);
  const held = given.constructor.name;
  const isNumbers = ['Array', 'Float64Array', 'Float32Array'].includes(held) && !isQuant(dtype);
  if (held !== stored && !isNumbers) throw new UsageError(`${name} must be ${wanted}, not a ${held}`);
  const elements = elementCount(shape);
  const length = isQuant(dtype) ? (elements / BLOCKS[dtype].elements) * BLOCKS[dtype].bytes : elements;
  if (given.length !== length) {
    const sizes = axes.map((axis, index) => `${axis}=${shape[index]}`).join(', ');
    throw new UsageError(`${name} has length ${given.length}, and [${sizes}] needs ${length}: check the params`);
  }
  if (held === stored) return { dtype, shape, data: given as TensorData };
  if (dtype === 'i32' && !Array.from(given).every(Number.isInteger)) throw new UsageError(`${name} must be integers`);
  return tensorOfValues(dtype, shape, given);
}

function refuseOthers(given: unknown, valid: readonly string[], noun: string, { name }: OpSpec): void {
  validate(given, fields(Object.fromEntries(valid.map((key) => [key, ANYTHING])), { noun }), `the call of ${name}`);
}

function tensorsOf(operands: readonly ResolvedOperand[], given: object, what: string, spec: OpSpec): Tensors {
  const names = operands.map(({ name }) => name);
  refuseOthers(given, names, what, spec);
  return Object.fromEntries(
    operands.map((operand) => [operand.name, tensorOf(operand, (given as Arrays)[operand.name])]),
  );
}

function paramsOf(spec: OpSpec, { params: given = {}, inputs = {} }: SomeCall): Params {
  const table = paramTable(spec);
  refuseOthers(given, Object.keys(table), 'param', spec);
  const optional = Object.keys(spec.operands).filter((name) => `has_${name}` in table);
  const presence = Object.fromEntries(optional.map((name) => [`has_${name}`, (inputs as Arrays)[name] !== undefined]));
  const params = completeParams(spec, { ...presence, ...given });
  const problem = paramsProblem(spec, params);
  if (problem !== undefined) throw new UsageError(`impossible params ${caseId(spec, params)}: ${problem}`);
  return params;
}

/** Judges outputs, by name or bare where the op has one, against the op's reference on the caller's inputs. */
export function conformance(received: unknown, op: OpOrSpec, call: SomeCall): MatcherVerdict {
  const spec = typeof op === 'string' ? findOp(op, ALL_OPS) : ownSpecs([op], 'the matcher')[0];
  refuseOthers(call, ['params', 'inputs', 'precision', 'gpu'], 'key', spec);
  const params = paramsOf(spec, call);
  const operands = operandsOf(spec, params);
  const read = operands.filter(({ access }) => access !== 'write');
  const written = operands.filter(({ access }) => access !== 'read');
  const inputs = tensorsOf(read, call.inputs ?? {}, 'input', spec);
  const outputs = tensorsOf(
    written,
    isArray(received) ? { [written[0].name]: received } : Object(received),
    'output',
    spec,
  );
  const precision = completePrecision(call.precision, 'the call');
  const gpu = call.gpu === true;
  const arithmetic = { ...F32_ARITHMETIC, ...precision, looseTrig: gpu && spec.usesTrig, looseF16: gpu };
  const expected =
    spec.nearestAnswer?.(outputs, inputs, params, arithmetic) ?? spec.reference(inputs, params, arithmetic);
  const judgement = judge(outputs, judgedPart({ spec, params, inputs }, expected));
  const holds = judgement.wrong === 0;
  const id = caseId(spec, params);
  if (holds && provesNothing(spec, judgement)) {
    throw new UsageError(`no evidence: on these inputs of ${id} zeros would pass too. Use inputs that cancel less`);
  }
  return { holds, text: `${id}\n${describeJudgement(judgement)}` };
}
