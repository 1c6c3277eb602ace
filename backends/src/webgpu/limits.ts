import { BLOCKS, byteLength, type WeightType } from '@opdiff/harness/dtype';
import type { Params } from '@opdiff/harness/params';

const MEBIBYTE = 2 ** 20;

/** The only operands that grow past a device's limits are weight matrices, which all ops size alike. */
function matrixBytes({ w_type, rows, cols, experts, groups }: Params): number {
  if (typeof w_type !== 'string' || !(w_type in BLOCKS)) return 0;
  return byteLength(w_type as WeightType, Number(experts ?? groups ?? 1) * Number(rows) * Number(cols));
}

/** Why a case does not fit this device. Built-in kernels bind a matrix in parts; users' kernels get it whole. */
export function sizeProblem(params: Params, limits: GPUSupportedLimits, bindsInParts: boolean): string | undefined {
  const bytes = matrixBytes(params);
  const limit =
    bindsInParts || limits.maxBufferSize < limits.maxStorageBufferBindingSize
      ? 'maxBufferSize'
      : 'maxStorageBufferBindingSize';
  if (!(bytes > limits[limit])) return undefined;
  const allowed = Math.floor(limits[limit] / MEBIBYTE);
  return `w takes ${Math.ceil(bytes / MEBIBYTE)} MiB, and this adapter's ${limit} is ${allowed} MiB`;
}
