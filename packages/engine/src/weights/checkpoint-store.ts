import type { Checkpoint, TensorInfo } from '@opdiff/checkpoints/checkpoint';
import { isByteFloat, isQuant } from '@opdiff/harness/dtype';
import { UsageError } from '@opdiff/harness/errors';
import type { Packing } from '../config/packing.ts';
import { packedMatrix } from './packed-matrix.ts';
import type { TensorRequest, TensorStore } from './store.ts';
import { wrongShape } from './wrong-shape.ts';

function withoutUnitAxes(shape: readonly number[]): string {
  return shape.filter((size) => size !== 1).join();
}

function typeProblem({ purpose }: TensorRequest, { dtype }: TensorInfo): string | undefined {
  if (typeof purpose === 'object') return dtype === 'i32' ? undefined : 'integers';
  if (dtype === 'i32') return 'floats';
  if (isByteFloat(dtype)) return 'floats of 16 bits or more. FP8 is for matrices, under a "quantization_config"';
  return isQuant(dtype) && purpose !== 'matrix' ? 'plain floats' : undefined;
}

/** A checkpoint's tensors, checked against what the config implies. `used` collects their names in the files. */
export function checkpointStore(
  checkpoint: Checkpoint,
  rename: (name: string) => string,
  used: Set<string>,
  packing?: Packing,
): TensorStore {
  return ({ scaleOf, ...own }) => {
    const request = scaleOf?.matrix ?? own;
    const name = rename(request.name);
    const packed = packing && request.purpose === 'matrix' && packedMatrix(checkpoint, packing, name, request.shape);
    used.add(name);
    if (packed) {
      for (const part of packed.names) used.add(part);
      return scaleOf ? packed.scales[scaleOf.scale] : packed.codes;
    }
    const info = checkpoint.describe(name);
    if (info === undefined) {
      throw new UsageError(`${checkpoint.path}: tensor "${name}" is missing, though the config calls for it`);
    }
    const label = `${info.file}: tensor "${name}"`;
    if (withoutUnitAxes(info.shape) !== withoutUnitAxes(request.shape)) {
      throw wrongShape(label, info.shape, [request.shape]);
    }
    const wanted = typeProblem(request, info);
    if (wanted !== undefined) throw new UsageError(`${label} is ${info.dtype}, but it must hold ${wanted}`);
    return { dtype: info.dtype, label, read: () => checkpoint.read(name) };
  };
}
