/** Rows of codes whose scales are operands of their own. */
import type { ScaledFormat, ScaleTensor } from '@opdiff/harness/quant/scaled-formats';
import { BYTE_VALUES, E2M1_LEVELS } from './bytes.ts';

/** Decodes a row into `out`, from element `to` on. */
export type RowReader = (row: number, out: Float32Array, to: number) => void;

/** A scale tensor with the way to read it. */
export interface ScaleRows extends ScaleTensor {
  readonly width: number;
  readonly read: RowReader;
}

const NIBBLE_VALUES = { e2m1: E2M1_LEVELS, uint4: new Float32Array(16).map((_, code) => code) };

export function byteReader(bytes: Uint8Array, values: Float32Array, width: number, stride: number): RowReader {
  return (row, out, to) => {
    for (let i = 0; i < width; i++) out[to + i] = values[bytes[row * stride + i]];
  };
}

export function codeReader(bytes: Uint8Array, { code }: ScaledFormat, width: number): RowReader {
  if (code === 'fp8_e4m3' || code === 'fp8_e5m2') return byteReader(bytes, BYTE_VALUES[code], width, width);
  const [values, pairs] = [NIBBLE_VALUES[code], width / 2];
  return (row, out, to) => {
    for (let i = 0; i < pairs; i++) {
      const pair = bytes[row * pairs + i];
      out[to + 2 * i] = values[pair & 15];
      out[to + 2 * i + 1] = values[pair >> 4];
    }
  };
}

/** Applies one scale tensor to what `inner` reads. The rows are those of matrices of this height, one after another. */
export function scaledReader(inner: RowReader, scale: ScaleRows, height: number, width: number): RowReader {
  const { apply, read } = scale;
  const [tileRows, tileCols] = [Math.min(scale.tile[0], height), Math.min(scale.tile[1], width)];
  const tilesDown = Math.ceil(height / tileRows);
  const numbers = new Float32Array(scale.width);
  return (row, out, to) => {
    inner(row, out, to);
    read(Math.floor(row / height) * tilesDown + Math.floor((row % height) / tileRows), numbers, 0);
    for (let tile = 0, at = to; at < to + width; tile++) {
      const end = Math.min(at + tileCols, to + width);
      if (apply === 'multiply') for (; at < end; at++) out[at] *= numbers[tile];
      else if (apply === 'divide') for (; at < end; at++) out[at] /= numbers[tile];
      else for (; at < end; at++) out[at] -= numbers[tile];
    }
  };
}
