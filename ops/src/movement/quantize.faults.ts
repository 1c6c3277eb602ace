import type { Expected, FaultOf, OutputsOf } from '@opdiff/harness/spec';
import { exact, isEncodable, roundTo, U, valuesOf } from '@opdiff/harness/spec';
import { transposed } from '../fault-tools.ts';
import { type Operands, type Params, quantized, tilingOf } from './quantized.ts';
import {
  CODE_FAULTS,
  missing,
  NIBBLE_FAULTS,
  type QuantizerFault,
  quantizerWith,
  SCALE_FAULTS,
  withinBlocks,
} from './quantizer.faults.ts';
import { QUANTIZERS } from './quantizer.ts';

type Fault = FaultOf<Params, Operands>;

function outputsWith(change: QuantizerFault['change'], applies = (_: Params): boolean => true): Fault['outputs'] {
  return ({ inputs, params, arithmetic, got }) => {
    const quantizer = applies(params) ? quantizerWith(change, params.to_type) : undefined;
    return quantizer && quantized(inputs.x, params, arithmetic, got, quantizer);
  };
}

/** Scales that are this many times too large, and the codes that go with them. */
const scaledBy =
  (factor: number): QuantizerFault['change'] =>
  (type) => ({ top: QUANTIZERS[type].top / factor });
const isPower = ({ scale_type, to_type }: Params): boolean => scale_type === 'ue8m0' && !isEncodable(to_type);

/** The right codes, and other scales. */
function withScales(change: (scales: Expected, params: Params) => Expected): Fault['outputs'] {
  return ({ params, reference }) => {
    const { y, y_scale } = reference();
    return y_scale && { y_scale: change(y_scale, params), y };
  };
}

const OF_ANY_QUANTIZER: readonly Fault[] = [
  ...[...CODE_FAULTS, ...SCALE_FAULTS].map(({ change, ...fault }) => ({ ...fault, outputs: outputsWith(change) })),
  ...NIBBLE_FAULTS.map(
    ({ sourceOf, ...fault }): Fault => ({
      ...fault,
      outputs: ({ params, inputs, reference }) =>
        params.to_type === 'q4_0' ? reference({ inputs: { x: withinBlocks(inputs.x, sourceOf) } }) : undefined,
    }),
  ),
];

/** What these mistakes, which all ops share, come to where the outputs are codes and scales. */
const IN_PLACE_OF_COMMON: readonly Fault[] = [
  {
    name: 'scale-off',
    class: 'formula',
    looksLike: 'each scale is too large by one part in 1,024',
    outputs: outputsWith(scaledBy(1 + 1 / 1024)),
  },
  {
    name: 'input-copied',
    class: 'formula',
    looksLike: 'x is cast to FP8 without being divided by its scale',
    outputs({ params: { to_type }, inputs, reference }) {
      if (isEncodable(to_type)) return undefined;
      return { ...reference(), y: exact(valuesOf(inputs.x).map((value) => roundTo(to_type, value))) };
    },
  },
  {
    name: 'adds-into-output',
    class: 'state between calls',
    looksLike: 'each scale is the larger of itself and what y_scale held, as if that started at zero',
    outputs({ params, inputs, arithmetic, got, before }) {
      if (isEncodable(params.to_type)) return undefined;
      const [old, right] = [valuesOf(before('y_scale')), QUANTIZERS[params.to_type]];
      const tiling = tilingOf(params);
      const seen = (x: Float64Array): Float64Array =>
        x.map((value, i) => Math.max(Math.abs(value), right.top * old[tiling.groupOf(i)]));
      return quantized(inputs.x, params, arithmetic, got, { ...right, seen });
    },
  },
];

export const QUANTIZE_FAULTS: readonly Fault[] = [
  ...OF_ANY_QUANTIZER,
  ...IN_PLACE_OF_COMMON,
  {
    name: 'divided-by-240',
    class: 'formula',
    looksLike: "e4m3's scale is the largest size over 240, the largest of its fnuz kind, and not over 448",
    outputs: outputsWith((type) => (type === 'fp8_e4m3' ? { top: 240 } : undefined)),
  },
  {
    name: 'largest-of-first-256',
    class: 'tails',
    looksLike: 'the search for the largest size ends after 256 elements, one for each lane',
    outputs: outputsWith(missing((place) => place >= 256)),
  },
  {
    name: 'power-rounded-down',
    class: 'formula',
    looksLike: 'a ue8m0 scale goes down to a power of two, not up',
    outputs: outputsWith(scaledBy(1 / 2), isPower),
  },
  {
    name: 'power-rounded-to-nearest',
    class: 'formula',
    looksLike: 'the exponent of a ue8m0 scale is rounded to nearest, not up',
    outputs: outputsWith(scaledBy(Math.SQRT1_2), isPower),
  },
  {
    name: 'scale-inverted',
    class: 'formula',
    looksLike: 'y_scale holds 1 / s, which x is multiplied by',
    outputs: withScales(({ value, radius }) => ({
      value: value.map((scale) => 1 / scale),
      radius: radius?.map((own, i) => (own / value[i] + 5 * U) / value[i]),
    })),
  },
  {
    name: 'scales-column-major',
    class: 'strides',
    looksLike: 'y_scale is written with its axes swapped',
    outputs: withScales(({ value, radius }, params) => {
      const { down, across } = tilingOf(params);
      return { value: transposed(value, down, across), radius: radius && transposed(radius, down, across) };
    }),
  },
  {
    name: 'zeros-give-nan',
    class: 'formula',
    looksLike: 'a group of zeros is divided by a scale of zero, and becomes NaN',
    outputs({ params, inputs, reference }): OutputsOf<Operands> | undefined {
      if (isPower(params)) return undefined;
      const [x, tiling] = [valuesOf(inputs.x), tilingOf(params)];
      const isLive = new Uint8Array(tiling.groups);
      for (const [i, value] of x.entries()) if (value !== 0) isLive[tiling.groupOf(i)] = 1;
      const outputs = reference({ params: { amax_floor: 0 } });
      return {
        ...outputs,
        y: exact(outputs.y.value.map((code, i) => (isLive[tiling.groupOf(i)] ? code : Number.NaN))),
      };
    },
  },
];
