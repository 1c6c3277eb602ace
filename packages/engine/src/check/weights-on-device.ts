import type { Device } from '@opdiff/harness/device';
import { byteLength, roundUp, rowLength } from '@opdiff/harness/dtype';
import { cached } from '@opdiff/harness/helpers';
import { type Graph, givenAs, named } from '@opdiff/harness/program/graph';
import { type Place, writeTensor } from '@opdiff/harness/program/lower';
import { bytesOf, type Tensor } from '@opdiff/harness/tensor';
import { expertsIn, type PartWeights, type Stack } from '../part-weights.ts';
import { Buffers } from '../runtime/buffers.ts';

/** Of a stack of experts, this much is filled with stand-ins. The rest stays zeros, which cost a host no memory. */
const STAND_IN_BYTES = 2 ** 26;

/**
 * A part's weights on a device. A stack of experts has its full size, so that kernels get the model's own calls, but
 * only the experts that this device chooses are written to it.
 */
export class WeightsOnDevice {
  private readonly device: Device;
  private readonly host: PartWeights;
  private readonly buffers: Buffers;
  private readonly written = new Map<Stack, Set<number>>();

  constructor(device: Device, host: PartWeights) {
    this.device = device;
    this.host = host;
    this.buffers = new Buffers(device);
  }

  /** Uploads those of the graph's weights that are not there yet. */
  placesFor(graph: Graph): ReadonlyMap<string, Place> {
    for (const value of givenAs(graph, 'weight')) {
      if (this.buffers.places.has(value.storage)) continue;
      if (this.host.stacks.has(value.name)) this.buffers.allocate(value);
      else this.buffers.upload(value, named(this.host.tensors, value));
    }
    return this.buffers.places;
  }

  /** Writes the experts that these stages choose. True if one is new: programs may have packed what was there. */
  async follow(stages: ReadonlyMap<string, Tensor>): Promise<boolean> {
    await this.host.follow(stages);
    let isChanged = false;
    for (const stack of this.host.stacks.values()) {
      const written = cached(this.written, stack, () => new Set<number>());
      const bytes = bytesOf(stack.tensor);
      const size = bytes.length / stack.value.shape[0];
      for (const expert of expertsIn(stack, stages.get(stack.chooser)).filter((id) => !written.has(id))) {
        if (written.size === 0) this.writeStandIns(stack, bytes.subarray(expert * size, (expert + 1) * size));
        // A write is whole words, which may take in the edges of the neighbours.
        const start = expert * size - ((expert * size) % 4);
        this.write(stack, start, bytes.subarray(start, roundUp((expert + 1) * size, 4)));
        written.add(expert);
        isChanged = true;
      }
    }
    return isChanged;
  }

  release(): void {
    this.buffers.release();
  }

  /** Zeros would hide a kernel that adds in an expert that was not chosen. A stand-in is `expert`, moved by a row. */
  private writeStandIns(stack: Stack, expert: Uint8Array): void {
    const { dtype, shape } = stack.value;
    const row = byteLength(dtype, rowLength(shape));
    const standIns = new Uint8Array(Math.min(shape[0], Math.floor(STAND_IN_BYTES / expert.length)) * expert.length);
    for (let start = 0; start < standIns.length; start += expert.length) {
      standIns.set(expert.subarray(row), start);
      standIns.set(expert.subarray(0, row), start + expert.length - row);
    }
    this.write(stack, 0, standIns);
  }

  private write({ value }: Stack, offset: number, data: Uint8Array): void {
    const { buffer } = named(this.buffers.places, { name: value.storage });
    writeTensor(this.device, { buffer, offset }, value.dtype, { dtype: value.dtype, shape: [data.length], data });
  }
}
