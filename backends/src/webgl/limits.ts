import { byteLength, elementCount, isQuant } from '@opdiff/harness/dtype';
import type { ResolvedOperand } from '@opdiff/harness/operand';
import { bytesPerTexel } from './buffer.ts';
import { LAYER_TEXELS, MAX_TEXELS } from './storage.ts';

/** Leaves a layer for guard bands and row padding. */
const OPERAND_TEXELS = MAX_TEXELS - LAYER_TEXELS;

/** Why a buffer cannot hold the operand, if it cannot. Within this limit every index fits a GLSL int. */
export function bufferProblem({ name, dtype, shape }: ResolvedOperand): string | undefined {
  const texels = byteLength(dtype, elementCount(shape)) / bytesPerTexel(dtype);
  if (elementCount(shape) >= 2 ** 31) return `${name} has more elements than a GLSL int can count`;
  return texels > OPERAND_TEXELS ? `${name} is too large for a WebGL texture, which ends just under 1 GiB` : undefined;
}

/** Why a gpu.js texture cannot hold the operand, if it cannot. */
export function gpuJsProblem({ name, dtype, shape }: ResolvedOperand, side: number): string | undefined {
  const values = isQuant(dtype) ? byteLength(dtype, elementCount(shape)) : elementCount(shape);
  return values > side * side ? `${name} is too large for a gpu.js texture of ${side} × ${side}` : undefined;
}
