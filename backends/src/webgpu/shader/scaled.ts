/** Operands of a scaled format. A kernel reads them as it reads floats, and each load applies the scales. */
import type { View } from '@opdiff/harness/device';
import { FORMATS, scalesOf } from '@opdiff/harness/dtype';
import type { CodeType, ScaledType } from '@opdiff/harness/quant/scaled-formats';

const OPERATORS = { multiply: '*', divide: '/', subtract: '-' };

/** Four codes from element `at` on, of which those past element `last` may be anything. */
function fourCodes(name: string, code: CodeType): string {
  if (code === 'e2m1' || code === 'uint4') return `quad_from_${code}(word_${name}(at / 8) >> (4 * (at % 8)))`;
  // The left shift is in two steps, since one by 32 does nothing.
  const later = `(word_${name}(last / 4) << (31 - 8 * (at % 4))) << 1`;
  return `quad_from_${code}((word_${name}(at / 4) >> (8 * (at % 4))) | (${later}))`;
}

/** Tiles are uniforms, as shifts, so that formats which differ only in them share a pipeline. */
export function scaleSizes(name: string, operands: Readonly<Record<string, View>>): [string, number][] {
  const { dtype, shape } = operands[name];
  return scalesOf(dtype).flatMap(({ name: scaleName, tile }, index): [string, number][] => {
    const scale = `${name}_${scaleName}`;
    return [
      ...(index === 0 ? [[`${name}_height`, shape[shape.length - 2]] as [string, number]] : []),
      [`${scale}_height`, operands[scale].shape[shape.length - 2]],
      [`${scale}_down`, Math.min(Math.log2(tile[0]), 31)],
      [`${scale}_across`, Math.min(Math.log2(tile[1]), 31)],
    ];
  });
}

/** `load_x` and `quad_x`. Scales are bound whole, so the rows of an operand that is bound in slabs count from the first slab. */
export function scaledAccessors(name: string, dtype: ScaledType, inSlabs: boolean): string {
  const { code, scales } = FORMATS[dtype];
  const [skip, first] = inSlabs ? ['p.slab_skip', 'p.slab_first'] : ['0', '0'];
  const steps = scales.map(({ name: scaleName, apply }) => {
    const scale = `${name}_${scaleName}`;
    const row = `row / p.${name}_height * p.${scale}_height + ((row % p.${name}_height) >> p.${scale}_down)`;
    return `values ${OPERATORS[apply]}= load_${scale}((${row}) * p.${scale}_step + (column >> p.${scale}_across));`;
  });
  return /* wgsl */ `
    fn quad_${name}(row_start: u32, column: u32, columns: u32) -> vec4f {
      let at = row_start + column;
      let last = row_start + min(column + 3, columns - 1);
      let row = ${first} + (row_start - ${skip}) / p.${name}_step;
      var values = ${fourCodes(name, code)};
      ${steps.join('\n')}
      return select(vec4f(), values, column + vec4u(0, 1, 2, 3) < vec4u(columns));
    }

    fn load_${name}(index: u32) -> f32 {
      let column = (index - ${skip}) % p.${name}_step;
      return quad_${name}(index - column, column, column + 1).x;
    }`;
}
