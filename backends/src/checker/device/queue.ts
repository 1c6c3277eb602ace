import { NotCovered } from '../run/watch.ts';
import { Bindings, type SetGroup } from './bindings.ts';
import { after } from './hooks.ts';
import { Memory } from './memory.ts';
import type { Watcher } from './watcher.ts';

type Command = () => void;

/** Each of these moves data through something that is no buffer. */
const TEXTURE_COMMANDS = ['beginRenderPass', 'copyTextureToBuffer'] as const;

function notCovered(what: string): Command {
  return () => {
    throw new NotCovered(what);
  };
}

/** Records what a device's encoders are given, and carries it out when Dawn has accepted the submission. */
export class CheckingQueue {
  private readonly memory: Memory;
  private readonly bindings: Bindings;
  private readonly watcher: Watcher;
  /** An indirect dispatch of more does nothing. */
  private readonly maxWorkgroups: number;
  private readonly finished = new WeakMap<GPUCommandBuffer, readonly Command[]>();
  /** Dawn tells of an error during the call that causes it, unless an error scope takes it. */
  private errors = 0;

  constructor(device: GPUDevice, watcher: Watcher) {
    this.watcher = watcher;
    this.maxWorkgroups = device.limits.maxComputeWorkgroupsPerDimension;
    this.memory = new Memory(device);
    this.bindings = new Bindings(device, this.memory);
    device.addEventListener('uncapturederror', () => this.errors++);
    after(device, 'createCommandEncoder', (encoder) => this.followEncoder(encoder));
    const { queue } = device;
    const [submit, writeBuffer] = [queue.submit.bind(queue), queue.writeBuffer.bind(queue)];
    queue.submit = (given) => {
      const buffers = [...given];
      const commands = buffers.flatMap((buffer) => this.finished.get(buffer) ?? []);
      this.ifAccepted(() => submit(buffers), commands);
    };
    queue.writeBuffer = (...args) => {
      this.ifAccepted(() => writeBuffer(...args), [() => this.memory.write(...args)]);
    };
  }

  private ifAccepted(validate: () => void, commands: readonly Command[]): void {
    const before = this.errors;
    validate();
    if (this.errors === before) for (const command of commands) this.watcher.attempt(command);
  }

  private followEncoder(encoder: GPUCommandEncoder): void {
    const { memory } = this;
    const commands: Command[] = [];
    after(encoder, 'finish', (buffer) => this.finished.set(buffer, commands));
    after(encoder, 'beginComputePass', (pass) => this.followPass(pass, commands));
    after(encoder, 'clearBuffer', (_, ...range) => commands.push(() => memory.range(...range).fill(0)));
    after(encoder, 'copyBufferToBuffer', (_, ...args) => {
      const [source, second, third] = args as unknown as [GPUBuffer, GPUBuffer | number, number?];
      // The short form is (source, destination, size).
      const long = typeof second === 'number' ? args : ([source, 0, second, 0, third] as const);
      const [, from, destination, to, size] = long;
      commands.push(() => memory.range(destination, to).set(memory.range(source, from, size)));
    });
    // This adapter has no clock, and WebGPU allows timestamps of zero.
    after(encoder, 'resolveQuerySet', (_, _set, _first, count, destination, offset) =>
      commands.push(() => memory.range(destination, offset, 8 * count).fill(0)),
    );
    for (const name of TEXTURE_COMMANDS) after(encoder, name, () => commands.push(notCovered(`textures (${name})`)));
  }

  private followPass(pass: GPUComputePassEncoder, commands: Command[]): void {
    let pipeline: GPUComputePipeline | undefined;
    const groups: (SetGroup | undefined)[] = [];
    const dispatch = (counts: () => readonly number[]): void => {
      const [current, set] = [pipeline, [...groups]];
      commands.push(() => {
        const shader = this.bindings.shaderOf(current);
        this.watcher.dispatch(shader, counts(), this.bindings.bound(shader, set));
      });
    };
    after(pass, 'setPipeline', (_, given) => {
      pipeline = given;
    });
    after(pass, 'setBindGroup', (_, index, group, given, start = 0, length) => {
      const offsets = [...(given ?? [])].slice(start, length === undefined ? undefined : start + length);
      groups[index] = group ? { group, offsets } : undefined;
    });
    // WebIDL drops the fraction of a count.
    after(pass, 'dispatchWorkgroups', (_, x, y = 1, z = 1) => dispatch(() => [x, y, z].map(Math.trunc)));
    after(pass, 'dispatchWorkgroupsIndirect', (_, buffer, offset) =>
      dispatch(() => {
        const counts = [...new Uint32Array(this.memory.range(buffer, offset, 12).slice().buffer)];
        return counts.some((count) => count > this.maxWorkgroups) ? [0, 0, 0] : counts;
      }),
    );
  }
}
