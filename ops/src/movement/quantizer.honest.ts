/** Quantizers as kernels have them, in simulated arithmetic. They share nothing with the reference but the formats. */
import { MACHINES, type Machine, on } from '@opdiff/harness/simulate/machines';
import type { Precision, VariantFor } from '@opdiff/harness/spec';
import { FORMATS, isEncodable, roundTo, ulp, valuesOf } from '@opdiff/harness/spec';
import type { Quantize } from './quantize.ts';
import { tilingOf } from './quantized.ts';
import type { QuantizedType } from './quantizer.ts';

export interface Style {
  readonly machine: Machine;
  /** x / s; x · (1 / s), with s = a · (1 / top); or x · (top / a), with s as the reciprocal of that. */
  readonly method: 'divided' | 'reciprocal' | 'inverse';
  /** A GPU's ways: the last of equal sizes wins, ties go toward zero, and an f16 is truncated or flushed. */
  readonly gpu?: boolean;
  /** The scale and its reciprocal are rounded as the operands are, as in eager PyTorch. */
  readonly isEager?: boolean;
}

export const STYLES: readonly Style[] = [
  { machine: MACHINES.plain, method: 'reciprocal' },
  { machine: MACHINES.looseHigh, method: 'inverse', gpu: true },
  { machine: MACHINES.looseLow, method: 'divided', gpu: true },
  { machine: MACHINES.f16, method: 'reciprocal' },
  { machine: MACHINES.bf16, method: 'reciprocal', isEager: true },
  { machine: MACHINES.truncatedBf16, method: 'inverse', isEager: true },
];

export function declared({ machine, method, gpu }: Style): {
  name: string;
  precision?: Partial<Precision>;
  gpu?: boolean;
} {
  return { ...on(method, machine), gpu };
}

const TOPS = { q8_0: 127, q4_0: -8, fp8_e4m3: 448, fp8_e5m2: 57_344 };

const holder = ({ machine, isEager }: Style): Machine['round'] => (isEager ? machine.load : machine.round);

/** What gives an element's steps under a scale. */
function dividingBy(scale: number, style: Style): (x: number) => number {
  const { load, divide, round } = style.machine;
  if (style.method === 'divided') return (x) => load(divide(load(x), scale));
  const factor = holder(style)(divide(1, scale));
  return (x) => load(round(load(x) * factor));
}

function scaleOf(peak: number, top: number, style: Style): { scale: number; steps(x: number): number } {
  const { load, divide, round } = style.machine;
  const hold = holder(style);
  if (peak === 0) return { scale: 0, steps: () => 0 };
  if (style.method === 'inverse') {
    const factor = hold(divide(top, peak));
    return { scale: hold(divide(1, factor)), steps: (x) => load(round(load(x) * factor)) };
  }
  const scale = hold(style.method === 'divided' ? divide(peak, top) : round(peak * hold(1 / top)));
  return { scale, steps: dividingBy(scale, style) };
}

function codeOf(steps: number, type: QuantizedType, { machine, gpu }: Style): number {
  if (type === 'q4_0') return Math.min(15, Math.trunc(machine.load(steps + 8.5))) - 8;
  const size = Math.min(Math.abs(steps), TOPS[type]);
  const step = type === 'q8_0' ? 1 : ulp(type, size);
  return Math.sign(steps) * step * (gpu ? Math.ceil(size / step - 0.5) : Math.round(size / step));
}

function peakOf(values: ArrayLike<number>, { machine, gpu }: Style): number {
  const beats = (value: number, best: number): boolean => (gpu ? value >= best : value > best);
  return Array.from(values, machine.load).reduce((best, value) =>
    beats(Math.abs(value), Math.abs(best)) ? value : best,
  );
}

function toF16(value: number, { gpu }: Style): number {
  if (!gpu) return roundTo('f16', value);
  return Math.abs(value) < FORMATS.f16.smallestNormal ? 0 : value - (value % ulp('f16', value));
}

/** What blocks stand for, or FP8 codes under the scale that is given. */
export function quantizedValues(x: Float64Array, type: QuantizedType, given: number, style: Style): Float64Array {
  if (!isEncodable(type)) {
    const steps = dividingBy(holder(style)(given), style);
    return x.map((value) => codeOf(steps(value), type, style));
  }
  const y = new Float64Array(x.length);
  for (let start = 0; start < x.length; start += 32) {
    const block = x.subarray(start, start + 32);
    const peak = peakOf(block, style);
    const { scale, steps } = scaleOf(type === 'q8_0' ? Math.abs(peak) : peak, TOPS[type], style);
    for (const [i, value] of block.entries()) y[start + i] = codeOf(steps(value), type, style) * toF16(scale, style);
  }
  return y;
}

export const quantizeVariants: readonly VariantFor<Quantize>[] = STYLES.map((style) => ({
  ...declared(style),
  compute(inputs, params) {
    const { to_type, amax_floor, scale_type } = params;
    const [x, tiling] = [valuesOf(inputs.x), tilingOf(params)];
    if (isEncodable(to_type)) return { y: quantizedValues(x, to_type, 1, style) };
    const largest = new Float64Array(tiling.groups).fill(holder(style)(amax_floor));
    for (const [i, value] of x.entries()) {
      largest[tiling.groupOf(i)] = Math.max(largest[tiling.groupOf(i)], Math.abs(style.machine.load(value)));
    }
    const groups = Array.from(largest, (peak) => {
      const exact = scaleOf(peak, TOPS[to_type], style);
      if (scale_type === 'f32') return exact;
      const scale = 2 ** Math.ceil(Math.fround(Math.log2(exact.scale)));
      return { scale, steps: dividingBy(scale, style) };
    });
    const y = x.map((value, i) => codeOf(groups[tiling.groupOf(i)].steps(value), to_type, style));
    return { y_scale: groups.map(({ scale }) => scale), y };
  },
}));
