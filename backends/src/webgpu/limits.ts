import { BLOCKS, byteLength, isQuant, type WeightType } from '@opdiff/harness/dtype';
import type { Params } from '@opdiff/harness/params';

const MEBIBYTE = 2 ** 20;
/** More than a case adds around an operand: its offset and guard band, and under `strided` its rows' padding. */
const MARGIN_BYTES = 4096;
const PADDING_COLUMNS = 32;

/** The only operands that grow past a device's limits are weight matrices, which all ops size alike. */
function matrixBytes({ w_type, rows, cols, experts, groups, strided }: Params): number {
  if (typeof w_type !== 'string' || !(w_type in BLOCKS)) return 0;
  const type = w_type as WeightType;
  const padding = strided === true && !isQuant(type) ? PADDING_COLUMNS : 0;
  return byteLength(type, Number(experts ?? groups ?? 1) * Number(rows) * (Number(cols) + padding));
}

/** Why a case does not fit this device. Built-in kernels bind a matrix in parts; users' kernels get it whole. */
export function sizeProblem(params: Params, limits: GPUSupportedLimits, bindsInParts: boolean): string | undefined {
  const bytes = matrixBytes(params);
  const exceeds = (limit: 'maxBufferSize' | 'maxStorageBufferBindingSize'): string =>
    `w takes ${Math.ceil(bytes / MEBIBYTE)} MiB, and this adapter's ${limit} is ${Math.floor(limits[limit] / MEBIBYTE)} MiB`;
  if (bytes + MARGIN_BYTES > limits.maxBufferSize) return `with its guard bands ${exceeds('maxBufferSize')}`;
  if (bytes > limits.maxStorageBufferBindingSize && !bindsInParts) return exceeds('maxStorageBufferBindingSize');
  return undefined;
}
