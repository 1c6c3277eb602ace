/** The values of `--precision`: what another engine computes in. */
import type { FloatType } from '@opdiff/harness/dtype';
import { FULL_PRECISION, OPERAND_PRECISIONS, type OperandFormat } from '@opdiff/harness/precision';
import type { Setting } from '@opdiff/harness/program/setting';
import { F16_ATTENTION, LLAMA_CPP } from './llama-cpp.ts';

export const ENGINE_PRECISIONS = [...OPERAND_PRECISIONS, 'llama.cpp', 'deepseek'] as const;
export type EnginePrecision = (typeof ENGINE_PRECISIONS)[number];

/** What such an engine holds its activations in. With 8-bit products, caches and attention are usually f16. */
const ACTIVATIONS: Readonly<Record<OperandFormat, FloatType>> = {
  f32: 'f32',
  tf32: 'f32',
  f16: 'f16',
  bf16: 'bf16',
  q8: 'f16',
};

export function settingOfEngine(operands: Exclude<EnginePrecision, 'deepseek'>): Omit<Setting, 'variables'> {
  if (operands === 'llama.cpp') return LLAMA_CPP;
  // Tensor cores, the only home of tf32, truncate.
  const rounding = operands === 'tf32' ? 'any' : 'nearest';
  const attention = operands === 'q8' ? F16_ATTENTION : {};
  return { precision: { ...FULL_PRECISION, operands, rounding, ...attention }, activations: ACTIVATIONS[operands] };
}
