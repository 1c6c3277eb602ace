/** Finds a packed matrix in a Hugging Face folder: its codes, and the scale tensors that lie beside them. */
import type { Checkpoint, RawInfo } from '@opdiff/checkpoints/checkpoint';
import { BLOCKS, byteLength, type HostType, rowLength, scalesOf } from '@opdiff/harness/dtype';
import { UsageError } from '@opdiff/harness/errors';
import { type ScaledType, type ScaleTensor, scaleShape } from '@opdiff/harness/quant/scaled-formats';
import { tensorOfBytes } from '@opdiff/harness/tensor';
import type { Packing } from '../config/packing.ts';
import type { StoredTensor } from './store.ts';
import { shown, wrongShape } from './wrong-shape.ts';

export interface PackedMatrix {
  readonly codes: StoredTensor;
  readonly scales: Readonly<Record<string, StoredTensor>>;
  /** The checkpoint's tensors that it is made of. */
  readonly names: readonly string[];
}

interface Found extends RawInfo {
  readonly name: string;
}

interface Layout {
  readonly format: ScaledType;
  /** In the order of the format's scales. */
  readonly scales: readonly (readonly [tensor: Found, dtype: HostType])[];
}

type TypesByName = Readonly<Record<string, HostType>>;

const FP8_CODES = new Map([
  ['F8_E4M3', 'fp8_e4m3'],
  ['F8_E5M2', 'fp8_e5m2'],
]);
const BYTES = ['U8', 'I8'];
const FLOATS: TypesByName = { F32: 'f32', BF16: 'bf16', F16: 'f16' };
const EXPONENTS: TypesByName = { F8_E8M0: 'ue8m0', U8: 'ue8m0' };

const labelOf = ({ file, name }: Found): string => `${file}: tensor "${name}"`;

function first(checkpoint: Checkpoint, names: readonly string[]): Found | undefined {
  for (const name of names) {
    const info = checkpoint.describeRaw(name);
    if (info) return { ...info, name };
  }
  return undefined;
}

/** Files may leave out an axis that one scale covers whole, and ModelOpt puts an axis of 1 after each of a block's. */
function fitsScale({ shape: stored }: Found, scale: ScaleTensor, shape: readonly number[]): boolean {
  const full = scaleShape(scale, shape);
  const [outer, [rows, cols]] = [full.slice(0, -2), full.slice(-2)];
  const spellings = [full, [...outer, rows, 1, cols, 1]];
  if (scale.tile[1] === Infinity) spellings.push([...outer, rows]);
  if (scale.tile[0] === Infinity) spellings.push(outer);
  return spellings.map(shown).includes(shown(stored));
}

/** The formats that these codes may be in, with their scale tensors. Shapes are not checked yet. */
function layoutsOf(checkpoint: Checkpoint, packing: Packing, name: string, codes: Found): Layout[] {
  const scale = (names: readonly string[], types: TypesByName): Layout['scales'][number] => {
    const tensor = first(checkpoint, names);
    if (tensor === undefined) {
      const owner = `"${codes.name}" is ${codes.type} and means nothing without that scale`;
      throw new UsageError(`${checkpoint.path}: tensor "${names.join('" or "')}" is missing, but ${owner}`);
    }
    if (Object.hasOwn(types, tensor.type)) return [tensor, types[tensor.type]];
    throw new UsageError(`${labelOf(tensor)} is ${tensor.type}, but it must be ${Object.keys(types).join(' or ')}`);
  };
  // `weight_scale_inv` multiplies too, in spite of its name.
  const usual = [`${name}_scale_inv`, `${name}_scale`, `${name.replace(/\.weight$/, '')}.scale`];
  const code = FP8_CODES.get(codes.type);
  if (code && packing.tilings.length > 0) {
    const only = scale(usual, { ...FLOATS, ...(packing.hasExponents ? EXPONENTS : { F8_E8M0: 'ue8m0' }) });
    const suffix = only[1] === 'ue8m0' ? '_ue8m0' : '';
    return packing.tilings.map((tiling) => ({ format: `${code}_${tiling}${suffix}` as ScaledType, scales: [only] }));
  }
  const format = packing.nibbles;
  if (format === undefined || !BYTES.includes(codes.type)) {
    throw new UsageError(`${labelOf(codes)} is ${codes.type}, which "quantization_config" does not provide for`);
  }
  if (format === 'mxfp4_safetensors') return [{ format, scales: [scale(usual, EXPONENTS)] }];
  const overall = format === 'nvfp4_modelopt' ? `${name}_scale_2` : `${name}_global_scale`;
  return [{ format, scales: [scale([`${name}_scale`], { F8_E4M3: 'fp8_e4m3' }), scale([overall], FLOATS)] }];
}

function checkCodes(codes: Found, format: ScaledType, shape: readonly number[]): void {
  const [cols, { elements }] = [rowLength(shape), BLOCKS[format]];
  if (cols % elements !== 0) {
    throw new UsageError(`${labelOf(codes)} is in groups of ${elements}, but the config implies rows of ${cols}`);
  }
  const inBytes = shape.with(-1, byteLength(format, cols));
  if (shown(codes.shape) !== shown(inBytes)) throw wrongShape(labelOf(codes), codes.shape, [inBytes]);
}

/** The first layout whose scale tensors have the right shapes. */
function fittingLayout(layouts: readonly Layout[], shape: readonly number[]): Layout {
  const misfits = layouts.map(({ format, scales }) =>
    scalesOf(format).findIndex((scale, index) => !fitsScale(scales[index][0], scale, shape)),
  );
  if (misfits.includes(-1)) return layouts[misfits.indexOf(-1)];
  const shapes = layouts.map(({ format }, index) => scaleShape(scalesOf(format)[misfits[index]], shape));
  const [misfit] = layouts[0].scales[misfits[0]];
  throw wrongShape(labelOf(misfit), misfit.shape, shapes);
}

/** `undefined` unless the matrix `name`, of this shape, is stored as codes. */
export function packedMatrix(
  checkpoint: Checkpoint,
  packing: Packing,
  name: string,
  shape: readonly number[],
): PackedMatrix | undefined {
  const codes = first(checkpoint, [name, `${name}_packed`]);
  if (codes === undefined) return undefined;
  if (codes.name === name && !FP8_CODES.has(codes.type) && !BYTES.includes(codes.type)) return undefined;
  const layouts = layoutsOf(checkpoint, packing, name, codes);
  checkCodes(codes, layouts[0].format, shape);
  const { format, scales } = fittingLayout(layouts, shape);
  const stored = (tensor: Found, dtype: HostType, sizes: readonly number[]): StoredTensor => ({
    dtype,
    label: labelOf(tensor),
    read: async () => tensorOfBytes(dtype, sizes, await checkpoint.readRaw(tensor.name)),
  });
  const byName = scalesOf(format).map((scale, index) => [
    scale.name,
    stored(...scales[index], scaleShape(scale, shape)),
  ]);
  return {
    codes: stored(codes, format, shape),
    scales: Object.fromEntries(byName),
    names: [codes.name, ...scales.map(([tensor]) => tensor.name)],
  };
}
