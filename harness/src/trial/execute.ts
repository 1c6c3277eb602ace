import type { BufferId, Call, Device } from '../device.ts';
import type { Tensors } from '../fault.ts';
import { type Damage, findDamage, findGuardDamage } from './damage.ts';
import type { DrawnCase } from './draw.ts';
import { type PlacedOperand, unpack } from './memory.ts';

/** Inputs come back in pieces, so that checking a large matrix needs no second copy of it. */
const READ_BYTES = 32 * 2 ** 20;

export interface Execution {
  readonly outputs: Tensors;
  readonly damage: readonly Damage[];
}

export interface ExecuteOptions {
  readonly kernel?: string;
  readonly widenBindings?: boolean;
  /** Host work to do while the device is busy. */
  meanwhile?(): void;
}

/** Wrapped, so that awaiting the launch does not await the answer. */
export interface Launched {
  readonly execution: Promise<Execution>;
}

type BuffersByImage = ReadonlyMap<Uint8Array, BufferId>;

/** A fresh buffer for each of the case's images. The caller releases them. */
export function upload(device: Device, drawn: DrawnCase): BuffersByImage {
  const buffers = new Map<Uint8Array, BufferId>();
  for (const { image, dtype } of drawn.operands) {
    if (buffers.has(image)) continue;
    const buffer = device.allocate(dtype, image.length);
    buffers.set(image, buffer);
    device.write(buffer, 0, image);
  }
  return buffers;
}

export function callOf(drawn: DrawnCase, buffers: BuffersByImage, kernel: string | undefined): Call {
  const views = drawn.operands.map(({ name, image, dtype, shape, offset, rowStride }) => [
    name,
    { buffer: buffers.get(image), dtype, shape, offset, rowStride },
  ]);
  const writes = drawn.outputs.map(({ name }) => name);
  return { op: drawn.spec.name, kernel, params: drawn.params, operands: Object.fromEntries(views), writes };
}

async function checkInput(device: Device, buffer: BufferId, operand: PlacedOperand): Promise<Damage[]> {
  const { length } = operand.image;
  const damage: Damage[] = [];
  for (let start = 0; start < length; start += READ_BYTES) {
    damage.push(...findDamage(operand, await device.read(buffer, start, Math.min(READ_BYTES, length - start)), start));
  }
  return damage;
}

/** The outputs, and the damage to all the memory that the op must leave alone. */
export async function readBack(device: Device, drawn: DrawnCase, buffers: BuffersByImage): Promise<Execution> {
  const { outputs } = drawn;
  const inputs = drawn.operands.filter(({ image }) => outputs.every((output) => output.image !== image));
  const bufferOf = ({ image }: PlacedOperand): BufferId => buffers.get(image) as BufferId;
  const [images, inputDamage] = await Promise.all([
    Promise.all(outputs.map((output) => device.read(bufferOf(output), 0, output.image.length))),
    Promise.all(inputs.map((input) => checkInput(device, bufferOf(input), input))),
  ]);
  const guardDamage = outputs.map((output, index) => findGuardDamage(output, images[index]));
  return {
    outputs: Object.fromEntries(outputs.map((output, index) => [output.name, unpack(output, images[index])])),
    damage: [...guardDamage, ...inputDamage].flat(),
  };
}

/**
 * Gives the device every command of one execution: a program of one call, in fresh buffers, and the reads that check
 * all the memory that it must not change. Only a very large case is answered by then.
 */
export async function launch(device: Device, drawn: DrawnCase, options: ExecuteOptions): Promise<Launched> {
  const buffers = upload(device, drawn);
  try {
    const { kernel, widenBindings, meanwhile } = options;
    const program = await device.prepare({ calls: [callOf(drawn, buffers, kernel)], widenBindings });
    try {
      const answers = Promise.all([
        device.run(program),
        readBack(device, drawn, buffers),
        // A turn later, so that the commands above are on their way.
        Promise.resolve().then(meanwhile),
      ]);
      const execution = answers.then(([, read]) => read);
      // Its failure is heard by whoever awaits it, which may be much later.
      const settled = execution.catch(() => {});
      if (drawn.operands.some(({ image }) => image.length > READ_BYTES)) await settled;
      return { execution };
    } finally {
      device.discard(program);
    }
  } finally {
    for (const buffer of buffers.values()) device.release(buffer);
  }
}

export async function execute(device: Device, drawn: DrawnCase, options: ExecuteOptions = {}): Promise<Execution> {
  return (await launch(device, drawn, options)).execution;
}
