import type { Device } from '@opdiff/harness/device';
import { UsageError } from '@opdiff/harness/errors';
import { type Given, type Graph, givenAs, named } from '@opdiff/harness/program/graph';
import { LoadedGraph } from '@opdiff/harness/program/loaded';
import { type Place, readTensor, writeTensor } from '@opdiff/harness/program/lower';
import { convertedTo, zeroTensor } from '@opdiff/harness/tensor';
import { GREEDY, LOGITS } from '../model.ts';
import { TOKEN_IDS } from '../model-net.ts';
import { checkRoom, entryFor, feedsOf, type Prompt, positionsIn } from '../prompt.ts';
import { Buffers, type Layout } from './buffers.ts';
import type { DeviceModel } from './device-model.ts';

const TOKEN = { storage: GREEDY, dtype: 'i32', shape: [1] } as const;

/**
 * One conversation with a model: its caches and recurrent state, on the device. Every run ends in an argmax that
 * stays there, as the token for the next step. Await each call before making the next.
 */
export class Sequence {
  /** How many positions it has run. */
  length = 0;
  private readonly owner: DeviceModel;
  private readonly device: Device;
  private readonly buffers: Buffers;
  private readonly state: readonly Given[];
  private readonly logits: Layout;
  private readonly token = new Int32Array(1);
  private readonly tokenBytes = new Uint8Array(this.token.buffer);
  /** The one-token step, prepared once and replayed with the position as its only variable. */
  private captured: LoadedGraph | undefined;
  /** The last prefill's programs, for a whole piece and for the last one. On a GPU, preparing takes longer than running. */
  private readonly pieces = new Map<boolean, { readonly key: string; readonly loaded: LoadedGraph }>();

  private constructor(owner: DeviceModel, step: Graph) {
    this.owner = owner;
    this.device = owner.device;
    this.buffers = new Buffers(owner.device);
    this.state = givenAs(step, 'state');
    this.logits = { storage: LOGITS, dtype: 'f32', shape: [owner.model.config.vocab] };
    for (const value of [...this.state, this.logits, TOKEN]) this.buffers.allocate(value);
  }

  static async create(owner: DeviceModel): Promise<Sequence> {
    const step = await owner.graph(1);
    const sequence = new Sequence(owner, step);
    try {
      sequence.captured = await sequence.prepare(step, [[TOKEN_IDS, sequence.placeOf(GREEDY)]]);
    } catch (error) {
      sequence.dispose();
      throw error;
    }
    return sequence;
  }

  /** Runs tokens or embeddings, and gives the last position's logits: its only readback. */
  async prefill(prompt: Prompt): Promise<Float32Array> {
    const { owner } = this;
    const { capacity, chunk } = owner.room;
    const total = positionsIn(owner.model, prompt);
    checkRoom(this.length, total, capacity);
    const lastCount = total % chunk || chunk;
    // Both programs are ready before either runs, so that a missing kernel leaves the state alone.
    const whole = total > chunk ? await this.piece(chunk, prompt, false) : undefined;
    const last = await this.piece(lastCount, prompt, true);
    for (let start = 0; start < total; start += chunk) {
      const [loaded, count] = whole && start + chunk < total ? [whole, chunk] : [last, lastCount];
      const feeds = feedsOf(owner.model, prompt, start, count);
      for (const input of givenAs(loaded.graph, 'input')) loaded.write(input, named(feeds, input));
      await loaded.run({ cache_len: this.length });
      this.length += count;
    }
    return this.readFloats(this.logits);
  }

  prefillFrames(embeddings: Float32Array): Promise<Float32Array> {
    return this.prefill(embeddings);
  }

  /** Replays the captured step on a token, and gives its logits. */
  async step(token: number): Promise<Float32Array> {
    await this.replay(token);
    return this.readFloats(this.logits);
  }

  /** The same step, prepared afresh for this one run. */
  directStep(token: number): Promise<Float32Array> {
    this.dropPiece(true);
    return this.prefill([token]);
  }

  /** Replays the step on a token, by default the last run's argmax, and gives the next argmax: 4 bytes are read. */
  async greedy(token?: number): Promise<number> {
    await this.replay(token);
    return this.readChoice();
  }

  /** The argmax of the last run's logits. */
  async readChoice(): Promise<number> {
    const bytes = await this.device.read(this.placeOf(GREEDY).buffer, 0, 4);
    return bytes[0] | (bytes[1] << 8) | (bytes[2] << 16) | (bytes[3] << 24);
  }

  /** Every cache, ring and recurrent state, by name. */
  async readState(): Promise<Record<string, Float32Array>> {
    const reads = this.state.map(async (value) => [value.storage, await this.readFloats(value)]);
    return Object.fromEntries(await Promise.all(reads));
  }

  /** Makes it like a new one, with no allocation on the device. */
  reset(): void {
    for (const { storage, dtype, shape } of this.state) {
      writeTensor(this.device, this.placeOf(storage), dtype, zeroTensor(dtype, shape));
    }
    this.length = 0;
  }

  dispose(): void {
    this.captured?.dispose();
    this.captured = undefined;
    for (const predicts of [false, true]) this.dropPiece(predicts);
    this.buffers.release();
  }

  private async piece(count: number, prompt: Prompt, predicts: boolean): Promise<LoadedGraph> {
    const key = `${entryFor(prompt)}/${count}`;
    const kept = this.pieces.get(predicts);
    if (kept?.key === key) return kept.loaded;
    this.dropPiece(predicts);
    const loaded = await this.prepare(await this.owner.graph(count, entryFor(prompt), predicts));
    this.pieces.set(predicts, { key, loaded });
    return loaded;
  }

  private dropPiece(predicts: boolean): void {
    this.pieces.get(predicts)?.loaded.dispose();
    this.pieces.delete(predicts);
  }

  private placeOf(storage: string): Place {
    const place = this.buffers.places.get(storage);
    if (place === undefined) throw new UsageError('the sequence has been disposed of');
    return place;
  }

  private async readFloats(value: Layout): Promise<Float32Array> {
    return convertedTo('f32', await readTensor(this.device, this.placeOf(value.storage), value)).data as Float32Array;
  }

  private prepare(graph: Graph, more: [string, Place][] = []): Promise<LoadedGraph> {
    this.placeOf(LOGITS);
    const places = new Map([...this.owner.weights, ...this.buffers.places, ...more]);
    return LoadedGraph.prepare(this.device, graph, { places, keep: [] });
  }

  private async replay(token: number | undefined): Promise<void> {
    const { buffer } = this.placeOf(GREEDY);
    checkRoom(this.length, 1, this.owner.room.capacity);
    if (token !== undefined) {
      this.token[0] = token;
      this.device.write(buffer, 0, this.tokenBytes);
    }
    await this.captured?.run({ cache_len: this.length });
    this.length++;
  }
}
