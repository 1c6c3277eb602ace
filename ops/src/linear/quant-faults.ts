/** Mistakes in decoding quant blocks, each as the weights that the kernel then sees. */

import { WeightRow } from '@opdiff/harness/bounds/dot-factors';
import {
  readField,
  readHalf,
  readScale,
  scalesInBlock,
  writeField,
  writeHalf,
  writeScale,
} from '@opdiff/harness/quant/fields';
import { RUN } from '@opdiff/harness/quant/layouts';
import type { QuantFormat, QuantType, Tensor } from '@opdiff/harness/spec';
import { bytesOf, FORMATS, isBlockQuant, mapValues, valuesOf } from '@opdiff/harness/spec';
import { CODE_MISREADINGS, SCALE_MISREADINGS, SHARED_MISREADS, scaleFault, type WeightFault } from './scale-faults.ts';

interface Misreading {
  readonly name: string;
  readonly looksLike: string;
  applies(format: QuantFormat, dtype: QuantType): boolean;
  misread(w: Tensor, format: QuantFormat): Tensor;
}

type BlockChange = (bytes: Uint8Array, block: number, format: QuantFormat) => void;

/** A mistake that amounts to decoding other bytes rightly. */
function inEachBlock(change: BlockChange): Misreading['misread'] {
  return (w, format) => {
    const bytes = bytesOf(w).slice();
    for (let block = 0; block < bytes.length; block += format.bytes) change(bytes, block, format);
    return { ...w, data: bytes };
  };
}

function changedScale(change: (scale: number) => number): Misreading['misread'] {
  return inEachBlock((bytes, block, format) => {
    for (let at = block; at < block + scalesInBlock(format); at++) {
      writeScale(format, bytes, at, change(readScale(format, bytes, at)));
    }
  });
}

function changedMin(change: (min: number) => number): Misreading['misread'] {
  return inEachBlock((bytes, block, { min = 0 }) =>
    writeHalf(bytes, block + min, change(readHalf(bytes, block + min))),
  );
}

const swapNibbles: BlockChange = (bytes, block, { runs, runsFolded }) => {
  const length = runsFolded ? RUN / 2 : RUN;
  for (const { low } of runs.filter((run) => run.low.shift === 0)) {
    for (let at = block + low.byte; at < block + low.byte + length; at++)
      bytes[at] = (bytes[at] << 4) | (bytes[at] >> 4);
  }
};

const clearHighCodeBits: BlockChange = (bytes, block, { runs, highBitsPacked }) => {
  for (const { high } of runs) {
    if (high !== undefined) bytes.fill(0, block + high.byte, block + high.byte + (highBitsPacked ? RUN / 8 : RUN));
  }
};

const swapNeighbouringScales: BlockChange = (bytes, block, { groupScales = [], scalesAreFp8 }) => {
  if (scalesAreFp8)
    bytes.set(
      [1, 0, 3, 2].map((group) => bytes[block + group]),
      block,
    );
  const scales = groupScales.map((field) => readField(bytes, block, field));
  for (const [group, field] of groupScales.entries()) writeField(bytes, block, field, scales[group ^ 1]);
};

const clearHighScaleBits: BlockChange = (bytes, block, { groupScales = [], groupMins = [] }) => {
  for (const { high } of [...groupScales, ...groupMins]) {
    if (high !== undefined) writeField(bytes, block, { low: high }, 0);
  }
};

const flushSubnormalScales: BlockChange = (bytes, block, { scale, min = scale }) => {
  for (const at of [block + scale, block + min]) {
    if (Math.abs(readHalf(bytes, at)) < FORMATS.f16.smallestNormal) writeHalf(bytes, at, 0);
  }
};

function interleaved(w: Tensor, { groupSize }: QuantFormat): Tensor {
  const values = valuesOf(w);
  return mapValues(w, (_, index) => {
    const inBlock = index % groupSize;
    return values[index - inBlock + (inBlock >> 1) + (groupSize / 2) * (inBlock & 1)];
  });
}

function withoutOffsets(w: Tensor): Tensor {
  const row = WeightRow.of(w);
  const cols = row.values.length;
  return mapValues(w, (value, index) => {
    if (index % cols === 0) row.load(w, index / cols);
    return value - row.offsetAt(index % cols);
  });
}

function unsignedCodes(w: Tensor): Tensor {
  const { q8_0 } = FORMATS;
  const bytes = bytesOf(w);
  return mapValues(w, (value, index) => {
    const scale = readScale(q8_0, bytes, Math.floor(index / q8_0.elements) * q8_0.bytes);
    return value / scale < 0 ? value + 256 * scale : value;
  });
}

const hasF16Scale: Misreading['applies'] = ({ scaleIsExponent, scalesAreFp8 }) => !scaleIsExponent && !scalesAreFp8;
const hasMin: Misreading['applies'] = ({ min }) => min !== undefined;

export const MISREADINGS: readonly Misreading[] = [
  {
    name: 'nibbles-swapped',
    looksLike: 'the low and the high nibble of each byte are swapped',
    applies: ({ runs }) => runs[0].low.width === 4,
    misread: inEachBlock(swapNibbles),
  },
  {
    name: 'nibbles-interleaved',
    looksLike: "a byte's nibbles are taken for neighbouring elements, but they lie 16 apart, or 8 in nvfp4",
    applies: ({ levels }, dtype) => levels.length === 16 && dtype !== 'q4_k',
    misread: interleaved,
  },
  {
    name: 'high-bits-dropped',
    looksLike: 'the high bits of each code, which are stored apart, are left out',
    applies: ({ runs }) => runs[0].high !== undefined,
    misread: inEachBlock(clearHighCodeBits),
  },
  {
    name: 'zero-point-forgotten',
    looksLike: 'the zero point (8 in q4_0) is not subtracted from the codes',
    applies: ({ zeroPoint }) => zeroPoint !== 0,
    misread: withoutOffsets,
  },
  {
    name: 'minimum-dropped',
    looksLike: "the blocks' minimum is left out",
    applies: hasMin,
    misread: changedMin(() => 0),
  },
  {
    name: 'minimum-negated',
    looksLike: 'the minimum has the wrong sign: q4_1 and q5_1 add it, and K-quants subtract it',
    applies: hasMin,
    misread: changedMin((min) => -min),
  },
  {
    name: 'scale-sign-dropped',
    looksLike: "the sign of a block's scale is ignored",
    applies: hasF16Scale,
    misread: changedScale(Math.abs),
  },
  {
    name: 'subnormal-scale-flushed',
    looksLike: 'block scales that are subnormal in f16 are read as zero',
    applies: hasF16Scale,
    misread: inEachBlock(flushSubnormalScales),
  },
  {
    name: 'neighbouring-sub-scale',
    looksLike: 'each group of a block takes the scale of its neighbour',
    applies: ({ groupScales, scalesAreFp8 = false }) => groupScales !== undefined || scalesAreFp8,
    misread: inEachBlock(swapNeighbouringScales),
  },
  {
    name: 'sub-scale-high-bits-dropped',
    looksLike: 'the two high bits of the six-bit group scales, which are stored apart, are left out',
    applies: ({ groupScales = [] }) => groupScales.some(({ high }) => high !== undefined),
    misread: inEachBlock(clearHighScaleBits),
  },
  {
    name: 'codes-unsigned',
    looksLike: "q8_0's signed bytes are read as unsigned",
    applies: (_, dtype) => dtype === 'q8_0',
    misread: unsignedCodes,
  },
  {
    name: 'table-skipped',
    looksLike: 'iq4_nl is decoded like q4_0, without its table',
    applies: (_, dtype) => dtype === 'iq4_nl',
    misread: (w) => ({ ...w, dtype: 'q4_0' }),
  },
  {
    name: 'exponent-off-by-one',
    looksLike: "values are doubled: a table of doubled values needs half the scale, and an exponent's bias is 127",
    applies: (_, dtype) => dtype === 'mxfp4' || dtype === 'nvfp4',
    misread: (w) => mapValues(w, (value) => 2 * value),
  },
  {
    name: 'subnormal-fp8-scale-flushed',
    looksLike: "nvfp4's scales that are subnormal in e4m3 are read as zero",
    applies: ({ scalesAreFp8 = false }) => scalesAreFp8,
    misread: changedScale((scale) => (scale < FORMATS.fp8_e4m3.smallestNormal ? 0 : scale)),
  },
];

function faultOf({ name, looksLike, applies, misread }: Misreading): WeightFault {
  const inScaled = SHARED_MISREADS[name] && scaleFault('w', { name, looksLike, misread: SHARED_MISREADS[name] });
  return {
    name,
    class: 'quant decoding',
    looksLike,
    outputs(context) {
      const { w } = context.inputs;
      if (!isBlockQuant(w.dtype)) return inScaled?.outputs(context);
      const format = FORMATS[w.dtype];
      return applies(format, w.dtype) ? context.reference({ inputs: { w: misread(w, format) } }) : undefined;
    },
  };
}

/** For any op whose weights are `w`. */
export const QUANT_FAULTS: readonly WeightFault[] = [
  ...MISREADINGS.map(faultOf),
  ...[...SCALE_MISREADINGS, ...CODE_MISREADINGS].map((misreading) => scaleFault('w', misreading)),
];
