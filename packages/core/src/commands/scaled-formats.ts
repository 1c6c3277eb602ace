/** How each scaled format of an op is decoded, in words that come from the format's own definition. */
import { type HostType, isScaled } from '@opdiff/harness/dtype';
import type { OpSpec } from '@opdiff/harness/op-spec';
import { type CodeType, SCALED, type ScaledType, type ScaleTensor } from '@opdiff/harness/quant/scaled-formats';

const CODES: Readonly<Record<CodeType, string>> = {
  fp8_e4m3: 'an e4m3fn byte',
  fp8_e5m2: 'an e5m2 byte',
  e2m1: 'an e2m1 nibble (even columns low)',
  uint4: 'a nibble from 0 to 15 (even columns low)',
};
const STEPS = { multiply: 'times', divide: 'over', subtract: 'less' };

function tileInWords([rows, cols]: ScaleTensor['tile']): string {
  if (cols === Infinity) return rows === Infinity ? 'matrix' : 'row';
  return rows === 1 ? `${cols} columns` : `${rows} × ${cols} block`;
}

function decoding(operand: string, type: ScaledType): string {
  const { code, scales } = SCALED[type];
  const steps = scales.map(({ name, tile, apply }) => {
    const packing = name === 'zero' ? ' (a nibble, even groups low)' : '';
    return `${STEPS[apply]} the \`${operand}_${name}\` of its ${tileInWords(tile)}${packing}`;
  });
  return `${CODES[code]}, ${steps.join(', then ')}`;
}

export function scaledFormatRows({ operands, params }: OpSpec): string[][] {
  return Object.entries(operands).flatMap(([operand, { type }]) => {
    const param = params[type];
    const types = (param !== undefined && 'values' in param ? param.values : []) as HostType[];
    return types.filter(isScaled).map((format) => [`\`${type}=${format}\``, decoding(operand, format)]);
  });
}
