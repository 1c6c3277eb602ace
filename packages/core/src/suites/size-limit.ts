import { constants } from 'node:buffer';
import { type Case, operandsOf } from '@opdiff/harness/case';
import { byteLength, elementCount } from '@opdiff/harness/dtype';
import { UsageError } from '@opdiff/harness/errors';

const GIB = 2 ** 30;
/** Three times a 248,320 × 4,096 matrix of f32. */
export const DEFAULT_MAX_BYTES = 12 * GIB;
/** The reference holds a float64 copy of each input but the weight matrix, and a value and a radius for each output. */
const REFERENCE_BYTES = { read: 8, write: 16, update: 24 };

function gibibytes(bytes: number): string {
  return `${Number((bytes / GIB).toPrecision(3))} GiB`;
}

/** Why a case would not fit. */
export function sizeProblem({ spec, params, id }: Case, maxBytes: number): string | undefined {
  const operands = operandsOf(spec, params).map(({ name, dtype, shape, access }) => {
    const elements = elementCount(shape);
    const readByRow = spec.operands[name].type === 'w_type';
    return { name, own: byteLength(dtype, elements), reference: readByRow ? 0 : elements * REFERENCE_BYTES[access] };
  });
  const total = operands.reduce((sum, { own, reference }) => sum + own + reference, 0);
  if (total > maxBytes) {
    const limit = `over the size limit of ${gibibytes(maxBytes)}`;
    return `${id} needs ${gibibytes(total)}, ${limit}. Use smaller sizes, or raise it with --max-bytes.`;
  }
  const tooLong = operands.find(({ own }) => own >= constants.MAX_LENGTH);
  if (tooLong === undefined) return undefined;
  const limit = `this Node's arrays end at ${gibibytes(constants.MAX_LENGTH)}`;
  return `${tooLong.name} of ${id} is ${gibibytes(tooLong.own)}, and ${limit}. Use smaller sizes, or Node 22.`;
}

/** Refuses such a case, before anything is allocated for it. */
export function checkSize(testCase: Case, maxBytes: number): void {
  const problem = sizeProblem(testCase, maxBytes);
  if (problem !== undefined) throw new UsageError(problem);
}
