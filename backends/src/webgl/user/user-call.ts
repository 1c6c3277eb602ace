import type { Call, Variables } from '@opdiff/harness/device';
import { byteLength, elementCount, isQuant } from '@opdiff/harness/dtype';
import { mapRecord } from '@opdiff/harness/helpers';
import { denseStrides } from '@opdiff/harness/tensor';
import { paramsOfRun } from '../../calls.ts';
import { packingPass } from '../blocks.ts';
import type { WebGlKernel } from '../builtin.ts';
import type { WebGlDevice } from '../device.ts';
import { type RawTexture, Texture } from '../gpu-js.ts';
import type { Pass } from '../pass.ts';
import type { Scratch } from '../plan.ts';
import { copyPass } from '../plan.ts';
import type { GpuValues } from '../types.ts';
import { denseView, reshaped, type TextureView, threeAxes } from '../view.ts';
import { ValueTexture } from './value-texture.ts';

/** An operand in its buffer, and its dense twin in a float texture. */
interface Staged {
  readonly name: string;
  readonly view: TextureView;
  readonly twin: TextureView;
  readonly values: ValueTexture;
}

/** The view that a user's kernel is shown: up to three axes, and quant blocks as their bytes. */
function shownView(view: TextureView): TextureView {
  const { dtype, shape } = view;
  if (dtype !== 'u8' && isQuant(dtype)) {
    return reshaped({ ...view, dtype: 'u8' }, shape.with(-1, byteLength(dtype, shape[shape.length - 1])));
  }
  return shape.length > 3 ? threeAxes(view) : view;
}

function storingPass(view: TextureView, result: TextureView): Pass {
  return view.dtype === 'u8' ? packingPass(view, result) : copyPass(view, result);
}

function isList(value: unknown): value is ArrayLike<unknown> {
  return Array.isArray(value) || ArrayBuffer.isView(value);
}

function rowsOf(values: GpuValues): ArrayLike<number>[] {
  return isList(values[0]) ? (values as GpuValues[]).flatMap(rowsOf) : [values as ArrayLike<number>];
}

function checkCount({ name, view }: Staged, count: number): void {
  const wanted = elementCount(view.shape);
  if (count !== wanted) throw new Error(`the kernel returned ${count} values for ${name}, which has ${wanted}`);
}

function upload(output: Staged, result: GpuValues): TextureView {
  const rows = rowsOf(result);
  const flat = new Float32Array(rows.reduce((count, row) => count + row.length, 0));
  checkCount(output, flat.length);
  let filled = 0;
  for (const row of rows) {
    flat.set(row, filled);
    filled += row.length;
  }
  output.values.write(flat);
  return output.twin;
}

/** A view of what the kernel returned. A plain float texture is read where it lies; the rest goes through the host. */
function viewOfResult(output: Staged, result: unknown, gl: WebGL2RenderingContext): TextureView {
  if (isList(result)) return upload(output, result as GpuValues);
  if (!(result instanceof Texture)) {
    throw new Error(
      `the kernel returned no ${output.name}: return { ${output.name} }, as a gpu.js texture or an array`,
    );
  }
  if (result.type !== 'ArrayTexture(1)' || result.context !== gl) return upload(output, result.toArray());
  checkCount(output, elementCount(result.output));
  return {
    ...output.twin,
    surface: { holds: 'values', texture: result.texture, shift: 0, layerRows: 0, framebuffers: [] },
  };
}

/** Each run of an `immutable` kernel gives a new texture, which belongs to the caller. */
function isOursToDelete(result: unknown): result is RawTexture {
  return result instanceof Texture && result.kernel.immutable === true;
}

/** Prepares a call of a user's kernel: operands are copied out to gpu.js textures, and its results are copied back. */
export async function prepareUserCall(
  device: WebGlDevice,
  kernel: WebGlKernel,
  call: Call,
  scratch: Scratch,
): Promise<(variables: Variables) => Promise<void>> {
  const { renderer } = device;
  const stock = device.gpuJs();
  const views = mapRecord(call.operands, (view) => shownView(device.bufferOf(view).view(view)));
  const strides = mapRecord(views, ({ shape }) => denseStrides(shape));
  const packed = await device.packed(kernel, call, (weights) => {
    renderer.yieldToGpuJs();
    return kernel.pack?.(weights, { ...call.params }, { gpu: stock.gpu, strides });
  });
  const context = { gpu: stock.gpu, strides, packed };
  const stage = (name: string, slot: number): Staged => {
    const view = views[name];
    const values = scratch.get(ValueTexture, slot, elementCount(view.shape));
    return { name, view, values, twin: denseView(values, 'f32', view.shape) };
  };
  const operands = Object.keys(views).map(stage);
  // Returned arrays get textures of their own, since the kernel may return an operand's for another output.
  const outputs = call.writes.map((name, index) => stage(name, operands.length + index));
  const copiesOut = operands.map(({ twin, view }) => renderer.compile(copyPass(twin, view)));
  for (const { view, twin } of outputs) renderer.compile(storingPass(view, twin));

  return async (variables: Variables): Promise<void> => {
    renderer.draw(copiesOut);
    const textures = operands.map(({ name, values, view }) => [name, stock.lend(values, view.shape)]);
    renderer.yieldToGpuJs();
    const [byName, params] = [Object.fromEntries(textures), paramsOfRun(call, variables)];
    device.kernels.reads.watch(call, byName, params);
    const returned = await kernel.run(byName, params, context);
    const results = outputs.map(({ name }) => (returned as Record<string, unknown> | undefined)?.[name]);
    try {
      const sources = outputs.map((output, index) => viewOfResult(output, results[index], renderer.gl));
      renderer.draw(outputs.map(({ view }, index) => renderer.compile(storingPass(view, sources[index]))));
    } finally {
      for (const result of results.filter(isOursToDelete)) result.delete();
    }
  };
}
