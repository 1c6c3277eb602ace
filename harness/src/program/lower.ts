import type { BufferId, Call, Device, Program, View } from '../device.ts';
import { byteLength, type DType, elementCount, roundUp } from '../dtype.ts';
import { cached } from '../helpers.ts';
import { bytesOf, convertedTo, type Tensor, tensorOfBytes } from '../tensor.ts';
import { type Graph, type Node, operandsOfNode, type Value } from './graph.ts';

/** Where a storage lies on a device. */
export interface Place {
  readonly buffer: BufferId;
  readonly offset: number;
}

export interface LowerOptions {
  /** Storage that the caller owns, by name: usually weights, state and inputs. The rest is allocated. */
  readonly places: ReadonlyMap<string, Place>;
  /** With this, only these storages survive a run, and the others share buffers. Without it, all do. */
  readonly keep?: readonly string[];
  readonly widenBindings?: boolean;
}

export interface Lowered {
  readonly program: Program;
  readonly places: ReadonlyMap<string, Place>;
  /** The buffers allocated for it, which the caller releases. */
  readonly owned: readonly BufferId[];
}

type ValueLayout = Pick<Value, 'dtype' | 'shape'>;

/** No single message to a device in another process is larger, so that neither side holds a weight twice. */
const PIECE_BYTES = 2 ** 24;

export function bufferBytes({ dtype, shape }: ValueLayout): number {
  return Math.max(4, roundUp(byteLength(dtype, elementCount(shape)), 4));
}

export function allocateFor(device: Device, layout: ValueLayout): Place {
  return { buffer: device.allocate(layout.dtype, bufferBytes(layout)), offset: 0 };
}

/** Writes a tensor, rounding it first if it is not of the place's type. */
export function writeTensor(device: Device, { buffer, offset }: Place, dtype: DType, tensor: Tensor): void {
  const bytes = bytesOf(convertedTo(dtype, tensor));
  for (let start = 0; start < bytes.length; start += PIECE_BYTES) {
    const piece = bytes.subarray(start, start + PIECE_BYTES);
    const whole = piece.length % 4 === 0 ? piece : new Uint8Array(roundUp(piece.length, 4));
    if (whole !== piece) whole.set(piece);
    device.write(buffer, offset + start, whole);
  }
}

export async function readTensor(device: Device, { buffer, offset }: Place, layout: ValueLayout): Promise<Tensor> {
  const bytes = await device.read(buffer, offset, bufferBytes(layout));
  const { dtype, shape } = layout;
  return tensorOfBytes(dtype, shape, bytes.subarray(0, byteLength(dtype, elementCount(shape))));
}

function valuesOfNode({ inputs, outputs }: Node): Value[] {
  return [...Object.values(inputs), ...Object.values(outputs)];
}

function callOf(node: Node, places: ReadonlyMap<string, Place>): Call {
  const operands: Record<string, View> = {};
  for (const { name, dtype, shape, padded } of operandsOfNode(node)) {
    const place = places.get((node.outputs[name] ?? node.inputs[name]).storage) as Place;
    operands[name] = { ...place, dtype, shape, ...(padded ? { rowStride: shape.at(-1) } : {}) };
  }
  const { spec, kernel, params, outputs, varying } = node;
  return { op: spec.name, kernel: kernel?.name, params, operands, writes: Object.keys(outputs), varying };
}

/** Gives every storage of a fitted graph a buffer, and turns its nodes into a device's calls. */
export function lower(device: Device, graph: Graph, options: LowerOptions): Lowered {
  const places = new Map(options.places);
  const owned: BufferId[] = [];
  const free = new Map<string, Place[]>();
  const freeLike = (value: Value): Place[] => cached(free, `${value.dtype}:${bufferBytes(value)}`, () => []);
  const lasting = graph.given.filter(({ role }) => role !== 'blank').map(({ storage }) => storage);
  const pinned = new Set([...options.places.keys(), ...lasting, ...(options.keep ?? [])]);
  const lastUse = new Map(graph.nodes.flatMap((node) => valuesOfNode(node).map(({ storage }) => [storage, node])));

  for (const node of graph.nodes) {
    const used = new Map(valuesOfNode(node).map((value) => [value.storage, value]));
    for (const [storage, value] of used) {
      if (places.has(storage)) continue;
      const reused = pinned.has(storage) ? undefined : freeLike(value).pop();
      const place = reused ?? allocateFor(device, value);
      if (reused === undefined) owned.push(place.buffer);
      places.set(storage, place);
    }
    for (const [storage, value] of used) {
      const dead = options.keep !== undefined && lastUse.get(storage) === node && !pinned.has(storage);
      if (dead) freeLike(value).push(places.get(storage) as Place);
    }
  }
  const calls = graph.nodes.map((node) => callOf(node, places));
  return { program: { calls, widenBindings: options.widenBindings }, places, owned };
}
