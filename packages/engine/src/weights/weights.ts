import { byteLength, type DType, elementCount } from '@opdiff/harness/dtype';
import { UsageError } from '@opdiff/harness/errors';
import { mapRecord } from '@opdiff/harness/helpers';
import { bytesOf, convertedTo, type Tensor, zeroTensor } from '@opdiff/harness/tensor';
import { storedScales, withScalesOf } from './scales.ts';
import type { StoredTensor, TensorRequest, TensorStore } from './store.ts';

/** A tensor as a graph uses it. Nothing is read until `load`. */
export interface Weight {
  readonly name: string;
  readonly dtype: DType;
  readonly shape: readonly number[];
  /** Of a scaled format: its scale tensors by name. `load` gives the codes alone. */
  readonly scales?: Readonly<Record<string, Weight>>;
  /** Of a stack: its matrices, which can be read one by one. */
  readonly members?: readonly Weight[];
  load(): Promise<Tensor>;
}

/** Rows of a fused tensor: of `parts` equal runs that repeat `repeats` times, each run number `part`. */
export interface RowPart {
  readonly part: number;
  readonly parts: number;
  readonly repeats?: number;
}

async function readAs(stored: StoredTensor, dtype: DType, shape: readonly number[]): Promise<Tensor> {
  return { ...convertedTo(dtype, await stored.read()), shape };
}

function checkIndices(tensor: Tensor, limit: number, label: string): Tensor {
  const wrong = tensor.data.findIndex((index) => index < 0 || index >= limit);
  if (wrong < 0) return tensor;
  throw new UsageError(`${label} holds ${tensor.data[wrong]} at element ${wrong}, which is not from 0 to ${limit - 1}`);
}

/** Matrices keep their type, since a kernel decodes them. Small tensors are widened to f32. */
export function wholeWeight(store: TensorStore, request: TensorRequest): Weight {
  const { name, shape, purpose } = request;
  const stored = store(request);
  if (typeof purpose === 'object') {
    const load = async (): Promise<Tensor> =>
      checkIndices(await readAs(stored, 'i32', shape), purpose.indicesBelow, stored.label);
    return { name, dtype: 'i32', shape, load };
  }
  // No device computes in f64.
  const dtype = purpose === 'matrix' && stored.dtype !== 'f64' ? stored.dtype : 'f32';
  return { name, dtype, shape, scales: storedScales(store, request, dtype), load: () => readAs(stored, dtype, shape) };
}

/** Splitting a fused weight once saves a copy of its activations for every token. Rows are whole quant blocks. */
export function partOf(whole: Weight, { part, parts, repeats = 1 }: RowPart): Weight {
  const { dtype } = whole;
  const shape = [whole.shape[0] / parts, ...whole.shape.slice(1)];
  const runBytes = byteLength(dtype, elementCount(shape) / repeats);
  const load = async (): Promise<Tensor> => {
    const source = bytesOf(await whole.load());
    const target = zeroTensor(dtype, shape);
    for (let run = 0; run < repeats; run++) {
      const start = (run * parts + part) * runBytes;
      bytesOf(target).set(source.subarray(start, start + runBytes), run * runBytes);
    }
    return target;
  };
  const runRows = elementCount(shape.slice(0, -1)) / repeats;
  const sourceRow = (row: number): number => (Math.floor(row / runRows) * parts + part) * runRows + (row % runRows);
  return withScalesOf(whole, { name: `${whole.name}[${part}/${parts}]`, dtype, shape, load }, sourceRow);
}

/** Matrices of one shape as one tensor, so that a kernel can pick among them by index. */
export function stacked(name: string, members: readonly Weight[]): Weight {
  const [{ dtype, shape: memberShape }] = members;
  const odd = members.find((member) => member.dtype !== dtype);
  if (odd) throw new UsageError(`tensor "${odd.name}" is ${odd.dtype}, but the experts before it are ${dtype}`);
  const shape = [members.length, ...memberShape];
  const memberBytes = byteLength(dtype, elementCount(memberShape));
  const load = async (): Promise<Tensor> => {
    const target = zeroTensor(dtype, shape);
    for (const [index, member] of members.entries())
      bytesOf(target).set(bytesOf(await member.load()), index * memberBytes);
    return target;
  };
  const stackedScale = (_: Weight, scale: string): Weight =>
    stacked(
      `${name}:${scale}`,
      members.flatMap(({ scales }) => scales?.[scale] ?? []),
    );
  return { name, dtype, shape, scales: members[0].scales && mapRecord(members[0].scales, stackedScale), members, load };
}
