/** The scale tensors of a packed matrix, and of some of its rows. */
import { byteLength, type DType, elementCount, rowLength, scalesOf } from '@opdiff/harness/dtype';
import { SCALE_TYPES, type ScaleTensor, scaleShape } from '@opdiff/harness/quant/scaled-formats';
import { bytesOf, convertedTo, readValues, type Tensor, writeValues, zeroTensor } from '@opdiff/harness/tensor';
import type { TensorRequest, TensorStore } from './store.ts';
import type { Weight } from './weights.ts';

/** For each row of a matrix that is taken from another, the row that it is there. Outer axes count as more rows. */
type RowMap = (row: number) => number;

/** Of the matrix that `request` found. Scales of 16 bits are widened, which is exact. */
export function storedScales(store: TensorStore, request: TensorRequest, format: DType): Weight['scales'] {
  if (scalesOf(format).length === 0) return undefined;
  const entries = scalesOf(format).map((scale): [string, Weight] => {
    const [name, shape] = [`${request.name}:${scale.name}`, scaleShape(scale, request.shape)];
    const stored = store({ name, shape, purpose: 'scale', scaleOf: { matrix: request, scale: scale.name } });
    const dtype = SCALE_TYPES[scale.name] as DType;
    return [scale.name, { name, dtype, shape, load: async () => convertedTo(dtype, await stored.read()) }];
  });
  return Object.fromEntries(entries);
}

function scaleRowOf({ tile: [height] }: ScaleTensor, shape: readonly number[], row: number): number {
  const rows = shape[shape.length - 2];
  return Math.floor(row / rows) * Math.max(1, Math.ceil(rows / height)) + Math.floor((row % rows) / height);
}

/** The whole's row of scales for each of the part's. `undefined` if a tile of the part lies across two of the whole. */
function scaleRows(scale: ScaleTensor, whole: Weight, part: Weight, sourceRow: RowMap): number[] | undefined {
  const sources: number[] = [];
  for (let row = 0; row < elementCount(part.shape.slice(0, -1)); row++) {
    const [own, source] = [scaleRowOf(scale, part.shape, row), scaleRowOf(scale, whole.shape, sourceRow(row))];
    sources[own] ??= source;
    if (sources[own] !== source) return undefined;
  }
  return sources;
}

function gathered(scales: Weight, name: string, shape: readonly number[], rows: readonly number[]): Weight {
  const { dtype } = scales;
  const rowBytes = byteLength(dtype, rowLength(shape));
  const load = async (): Promise<Tensor> => {
    const [source, target] = [bytesOf(await scales.load()), zeroTensor(dtype, shape)];
    for (const [row, from] of rows.entries())
      bytesOf(target).set(source.subarray(from * rowBytes, (from + 1) * rowBytes), row * rowBytes);
    return target;
  };
  return { name, dtype, shape, load };
}

function decoded(whole: Weight, { name, shape }: Weight, sourceRow: RowMap): Weight {
  const load = async (): Promise<Tensor> => {
    const scales: Record<string, Tensor> = {};
    for (const [scale, weight] of Object.entries(whole.scales ?? {})) scales[scale] = await weight.load();
    const [source, target] = [{ ...(await whole.load()), scales }, zeroTensor('f32', shape)];
    const values = new Float64Array(rowLength(shape));
    for (let row = 0; row * values.length < target.data.length; row++)
      writeValues(target, row * values.length, readValues(source, sourceRow(row) * values.length, values));
    return target;
  };
  return { name, dtype: 'f32', shape, load };
}

/**
 * `part`, which holds codes of `whole`, with the scales that go with them. Ops count tiles from each matrix's first row,
 * so a part that starts inside a tile and runs on into the next has no packed form, and is decoded to f32.
 */
export function withScalesOf(whole: Weight, part: Weight, sourceRow: RowMap): Weight {
  if (whole.scales === undefined) return part;
  const scales: Record<string, Weight> = {};
  for (const scale of scalesOf(whole.dtype)) {
    const rows = scaleRows(scale, whole, part, sourceRow);
    if (rows === undefined) return decoded(whole, part, sourceRow);
    const name = `${part.name}:${scale.name}`;
    scales[scale.name] = gathered(whole.scales[scale.name], name, scaleShape(scale, part.shape), rows);
  }
  return { ...part, scales };
}

/** A matrix as `groups` equal runs of its rows. Only scales tell the difference. */
export function inGroups(whole: Weight, groups: number): Weight {
  if (whole.scales === undefined) return whole;
  const [rows, cols] = whole.shape;
  const shape = [groups, rows / groups, cols];
  const load = async (): Promise<Tensor> => ({ ...(await whole.load()), shape });
  return withScalesOf(whole, { name: whole.name, dtype: whole.dtype, shape, load }, (row) => row);
}
