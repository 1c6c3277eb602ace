/** Mistakes in decoding a scaled format, each as the codes and scales that the kernel then sees. */
import { withScalesApart } from '@opdiff/harness/quant/scale-operands';
import type { ScaledFormat, ScaledType, ScaleTensor } from '@opdiff/harness/quant/scaled-formats';
import type { Expected, Fault, Tensor } from '@opdiff/harness/spec';
import { bytesOf, FORMATS, isScaled, mapValues, rowLength } from '@opdiff/harness/spec';
import { gathered } from '../fault-tools.ts';

/** Nothing, if the format leaves no room for the mistake. */
export type Misread = (tensor: Tensor, format: ScaledFormat) => Tensor | undefined;

export interface ScaleMisreading {
  readonly name: string;
  readonly looksLike: string;
  readonly misread: Misread;
}

type Picks = (scale: ScaleTensor) => boolean;

const isZeroPoint: Picks = ({ apply }) => apply === 'subtract';
const isScale: Picks = ({ apply }) => apply !== 'subtract';
const isByBlock: Picks = ({ tile }) => tile[0] > 1 && tile[0] < Infinity;
const isAlongRow: Picks = (scale) => isScale(scale) && scale.tile[1] < Infinity;

/** Changes the first of the scale tensors that `picks` takes. */
function inScales(picks: Picks, change: (stored: Tensor, scale: ScaleTensor, of: Tensor) => Tensor): Misread {
  return (tensor, { scales }) => {
    const scale = scales.find(picks);
    const stored = scale && tensor.scales?.[scale.name];
    return stored && { ...tensor, scales: { ...tensor.scales, [scale.name]: change(stored, scale, tensor) } };
  };
}

function changed(picks: Picks, change: (value: number) => number): Misread {
  return inScales(picks, (stored) => mapValues(stored, change));
}

/** A tile among those of its matrix. `whole` counts the tiles of a row that are not partial. */
type Place = Readonly<Record<'row' | 'col' | 'height' | 'width' | 'whole', number>>;

/** `indexOf` says which of its matrix's scales the kernel takes for a tile. */
function misindexed(picks: Picks, indexOf: (place: Place) => number): Misread {
  return inScales(picks, (stored, { tile }, { shape }) => {
    const [height, width] = stored.shape.slice(-2);
    const whole = Math.max(Math.floor(rowLength(shape) / tile[1]), 1);
    return gathered(stored, (index) => {
      const inMatrix = index % (height * width);
      const place = { row: Math.floor(inMatrix / width), col: index % width, height, width, whole };
      return index - inMatrix + indexOf(place);
    });
  });
}

/** The tensor with other bytes for its codes. */
function recoded(tensor: Tensor, change: (byte: number) => number): Tensor {
  return { ...tensor, data: bytesOf(tensor).map(change) };
}

/** A mistake in reading e4m3, whether the codes are of that type or the scales. */
function inE4m3(change: (byte: number) => number): Misread {
  const ofScales = inScales(
    ({ name }) => name === 'scale_e4m3',
    (stored) => recoded(stored, change),
  );
  return (tensor, format) => (format.code === 'fp8_e4m3' ? recoded(tensor, change) : ofScales(tensor, format));
}

const hasNibbles = ({ codes }: ScaledFormat): boolean => codes.length === 16;

/** In each group, byte j is taken for the elements j and j + half the group, which is 32 at most. */
const inGgmlOrder: Misread = (tensor, format) => {
  if (!hasNibbles(format)) return undefined;
  const bytes = bytesOf(tensor);
  const half = Math.min(format.elements, 32) / 2;
  const seenAt = (element: number): number => {
    const inGroup = element % (2 * half);
    return (bytes[(element - inGroup) / 2 + (inGroup % half)] >> (inGroup < half ? 0 : 4)) & 15;
  };
  return { ...tensor, data: bytes.map((_, at) => seenAt(2 * at) | (seenAt(2 * at + 1) << 4)) };
};

/** Those that any operand with scales can suffer, an activation too. */
export const SCALE_MISREADINGS: readonly ScaleMisreading[] = [
  {
    name: 'scale-inverted',
    looksLike:
      "a scale divides where it should multiply, or the reverse: weight_scale_inv and ModelOpt's tensor scale multiply, and compressed-tensors' divides",
    misread: changed(
      ({ name }) => name === 'scale' || name === 'scale_ue8m0',
      (scale) => 1 / scale,
    ),
  },
  {
    name: 'outer-scale-forgotten',
    looksLike: 'the scale of a whole tensor or a whole row is never applied',
    misread: changed(
      ({ tile }) => tile[1] === Infinity,
      () => 1,
    ),
  },
  {
    name: 'first-scales-for-all-rows',
    looksLike: "every row gets the first row's scales",
    misread: misindexed(isScale, ({ col }) => col),
  },
  {
    name: 'neighbouring-scale',
    looksLike: 'each group of columns takes the scale of the one before it',
    misread: misindexed(isAlongRow, ({ row, col, width }) => row * width + Math.max(col - 1, 0)),
  },
  {
    name: 'scales-transposed',
    looksLike: 'the scales are read with their rows and columns swapped',
    misread: misindexed(isAlongRow, ({ row, col, height }) => col * height + row),
  },
  {
    name: 'scale-stride-rounded-down',
    looksLike: 'the step from one row of scales to the next leaves out the partial block at the edge',
    misread: misindexed(isAlongRow, ({ row, col, whole }) => row * whole + col),
  },
  {
    name: 'edge-block-takes-earlier-scale',
    looksLike: 'the partial block at the end of a row takes the scale of the last whole one',
    misread: misindexed(isAlongRow, ({ row, col, width, whole }) => row * width + Math.min(col, whole - 1)),
  },
];

const fnuzBias: Misread = (tensor, { code, scales }) =>
  code.startsWith('fp8') || scales[0].name === 'scale_e4m3' ? mapValues(tensor, (value) => value / 2) : undefined;

/** For weights alone. */
export const CODE_MISREADINGS: readonly ScaleMisreading[] = [
  {
    name: 'last-rows-take-earlier-scales',
    looksLike: 'the partial blocks of the last rows take the scales of the blocks above them',
    misread: inScales(isByBlock, (stored, { tile }, { shape }) => {
      const [height, width] = stored.shape.slice(-2);
      const isPartial = height > 1 && shape[shape.length - 2] % tile[0] !== 0;
      return gathered(stored, (at) => (isPartial && Math.floor(at / width) % height === height - 1 ? at - width : at));
    }),
  },
  {
    name: 'nibbles-in-ggml-order',
    looksLike: "a byte's nibbles are taken to lie half a group apart, as in ggml's blocks, but they are neighbours",
    misread: inGgmlOrder,
  },
  {
    name: 'zero-point-off-by-one',
    looksLike: "one is added to each zero point, as GPTQ's first format needs",
    misread: changed(isZeroPoint, (zero) => zero + 1),
  },
  {
    name: 'zero-point-always-8',
    looksLike: 'the stored zero points are ignored, and 8 is subtracted',
    misread: changed(isZeroPoint, () => 8),
  },
  {
    name: 'zero-nibbles-swapped',
    looksLike: 'the two zero points in each byte are swapped',
    misread: inScales(isZeroPoint, (stored) => gathered(stored, (index) => index ^ 1)),
  },
  {
    name: 'zero-rows-unpadded',
    looksLike: 'a row of zero points is taken to start where the last ends, but each starts at a whole byte',
    misread: misindexed(isZeroPoint, ({ row, col, whole }) => row * whole + col),
  },
  {
    name: 'e4m3-top-exponent-not-finite',
    looksLike: "e4m3's values from 256 to 448 are read as infinity or NaN, as in an IEEE float",
    misread: inE4m3((byte) => ((byte & 0x78) === 0x78 ? 0x7f : byte)),
  },
  {
    name: 'fp8-subnormals-flushed',
    looksLike: 'FP8 codes or scales that are subnormal are read as zero',
    misread: (tensor, format) =>
      format.code === 'fp8_e5m2'
        ? recoded(tensor, (byte) => (byte & 0x7c ? byte : 0))
        : inE4m3((byte) => (byte & 0x78 ? byte : 0))(tensor, format),
  },
  {
    name: 'fp8-bias-of-fnuz',
    looksLike: 'values are halved: FP8 is read with the exponent bias of the fnuz types, which is one higher',
    misread: fnuzBias,
  },
  {
    name: 'e5m2-read-as-e4m3',
    looksLike: 'codes of e5m2 are read as e4m3',
    misread: (tensor, { code }) =>
      code === 'fp8_e5m2' ? { ...tensor, dtype: tensor.dtype.replace('e5m2', 'e4m3') as ScaledType } : undefined,
  },
];

/** The mistakes that ggml's blocks can suffer too, under the names that they have there. */
export const SHARED_MISREADS: Readonly<Record<string, Misread>> = {
  'nibbles-swapped': (tensor, format) =>
    hasNibbles(format) ? recoded(tensor, (byte) => (byte << 4) | (byte >> 4)) : undefined,
  'zero-point-forgotten': changed(isZeroPoint, () => 0),
  'scale-sign-dropped': changed(({ name }) => name === 'scale_act', Math.abs),
  'exponent-off-by-one': changed(
    ({ name }) => name === 'scale_ue8m0',
    (scale) => 2 * scale,
  ),
};

export type WeightFault = Fault<unknown, { readonly w: Tensor }, { readonly y: Expected }>;

/** The mistake, made in the operand `owner`. */
export function scaleFault<Owner extends string>(
  owner: Owner,
  { name, looksLike, misread }: ScaleMisreading,
): Fault<unknown, Readonly<Record<Owner, Tensor>>, { readonly y: Expected }> {
  return {
    name,
    class: 'quant decoding',
    looksLike,
    outputs({ inputs, reference }) {
      const tensor = inputs[owner];
      const seen = isScaled(tensor.dtype) ? misread(tensor, FORMATS[tensor.dtype]) : undefined;
      return seen && reference({ inputs: withScalesApart(owner, seen) as typeof inputs });
    },
  };
}

/** For an op with several matrices. */
export const FIRST_SCALES_FOR_ALL = scaleFault('w', {
  name: 'first-scales-for-all-matrices',
  looksLike: "every matrix gets the first matrix's scales",
  misread: inScales(isScale, (stored) => {
    const [height, width] = stored.shape.slice(-2);
    return gathered(stored, (index) => index % (height * width));
  }),
});
