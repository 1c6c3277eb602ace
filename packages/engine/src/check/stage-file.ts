import type { LazyTensor, TensorSource } from '@opdiff/checkpoints/checkpoint';
import { elementCount } from '@opdiff/harness/dtype';
import { UsageError } from '@opdiff/harness/errors';
import type { Stage, Value } from '@opdiff/harness/program/graph';
import { readValues, type Tensor, tensorOfValues, valuesOf } from '@opdiff/harness/tensor';
import { GREEDY, GREEDY_LOGITS, LOGITS, type Model } from '../model.ts';
import { TOKEN_IDS } from '../model-net.ts';
import { type Prediction, predict } from '../reference.ts';

export const STAGE_FILE_VERSION = '1';
export const VERSION_KEY = 'opdiff_stages';

export interface ReferenceRun {
  readonly greedy: number[];
  /** What a file of stages holds. */
  readonly tensors: LazyTensor[];
}

function stored(name: string, dtype: 'f32' | 'i32', shape: readonly number[], values: ArrayLike<number>): LazyTensor {
  const tensor = tensorOfValues(dtype, shape, values);
  return { name, dtype, shape, load: () => tensor };
}

function greedyTensors(predictions: readonly Prediction[], vocab: number): LazyTensor[] {
  const { length } = predictions;
  if (length === 0) return [];
  const logits = new Float32Array(length * vocab);
  for (const [row, prediction] of predictions.entries()) logits.set(prediction.logits, row * vocab);
  const tokens = predictions.map(({ token }) => token);
  return [stored(GREEDY, 'i32', [length], tokens), stored(GREEDY_LOGITS, 'f32', [length, vocab], logits)];
}

/** Runs the prompt and `generate` greedy tokens in float64. It keeps the prompt's stages whose names `keeps` takes. */
export async function runReference(
  model: Model,
  prompt: readonly number[],
  generate: number,
  { keeps, progress }: { keeps?: (name: string) => boolean; progress?: (label: string) => void } = {},
): Promise<ReferenceRun> {
  const tensors = [stored(TOKEN_IDS, 'i32', [prompt.length], prompt)];
  const keep = ({ name, dtype, shape, internal }: Stage, tensor: Tensor): void => {
    if (internal || name === GREEDY || name === GREEDY_LOGITS || !keeps?.(name)) return;
    tensors.push(stored(name, dtype === 'i32' ? dtype : 'f32', shape, tensor.data));
  };
  const predictions = await predict(model, prompt, generate, keeps && keep, progress);
  return {
    greedy: predictions.map(({ token }) => token),
    tensors: [...tensors, ...greedyTensors(predictions, model.config.vocab)],
  };
}

/** The same tokens in the same order: a batch of 1 may lead, and heads may be apart or side by side. */
function fits(got: readonly number[], wanted: readonly number[]): boolean {
  const unbatched = got.length > 1 && got[0] === 1 ? got.slice(1) : got;
  return elementCount(got) === elementCount(wanted) && (wanted[0] === 1 || unbatched[0] === wanted[0]);
}

/** The stages that another engine wrote. */
export class StageFile {
  readonly path: string;
  private readonly source: TensorSource;
  private readonly known = new Set<string>();

  constructor(path: string, source: TensorSource) {
    this.path = path;
    this.source = source;
  }

  /** The names that no call has asked about. */
  others(): string[] {
    return this.source.names().filter((name) => !this.known.has(name));
  }

  /** Its type in the file, if it is there. Throws a `UsageError` if it cannot be this stage. */
  typeOf({ name, dtype, shape }: Omit<Value, 'storage'>): Tensor['dtype'] | undefined {
    this.known.add(name);
    const info = this.source.describe(name);
    if (info === undefined) return undefined;
    if (!fits(info.shape, shape)) {
      const advice = name === LOGITS ? ` Logits of the last token alone go under "${GREEDY_LOGITS}".` : '';
      throw this.error(name, `has shape [${info.shape.join(', ')}], but that stage is [${shape.join(', ')}].${advice}`);
    }
    if (dtype !== 'i32' && info.dtype === 'i32') throw this.error(name, 'holds integers, but that stage is of floats');
    return info.dtype;
  }

  async read(stage: Omit<Value, 'storage'>): Promise<Tensor | undefined> {
    if (this.typeOf(stage) === undefined) return undefined;
    const tensor = { ...(await this.source.read(stage.name)), shape: stage.shape };
    if (stage.dtype !== 'i32' || tensor.dtype === 'i32') return tensor;
    const values = valuesOf(tensor);
    if (!values.every(Number.isInteger)) throw this.error(stage.name, 'must hold whole numbers');
    return tensorOfValues('i32', stage.shape, values);
  }

  /** The tokens under a name, if it is there. */
  async tokens(name: string, model: Model): Promise<number[] | undefined> {
    const count = elementCount(this.source.describe(name)?.shape ?? []);
    const tensor = await this.read({ name, dtype: 'i32', shape: [count] });
    if (tensor) model.checkTokens(tensor.data, `${this.path}: tensor "${name}"`);
    return tensor && [...tensor.data];
  }

  /** The continuation: its tokens, or else the argmax of its logits, and those logits. */
  async continuation(model: Model): Promise<Continuation> {
    const { vocab } = model.config;
    const chosen = await this.tokens(GREEDY, model);
    const count = chosen?.length ?? Math.ceil(elementCount(this.source.describe(GREEDY_LOGITS)?.shape ?? []) / vocab);
    const logits = await this.read({ name: GREEDY_LOGITS, dtype: 'f32', shape: [count, vocab] });
    const argmaxOf = (row: number): number => {
      const values = readValues(logits as Tensor, row * vocab, new Float64Array(vocab));
      return values.reduce((best, value, token) => (value > values[best] ? token : best), 0);
    };
    const tokens = chosen ?? Array.from({ length: logits ? count : 0 }, (_, row) => argmaxOf(row));
    return { tokens, hasTokens: chosen !== undefined, logits };
  }

  error(name: string, problem: string): UsageError {
    return new UsageError(`${this.path}: tensor "${name}" ${problem}`);
  }
}

export interface Continuation {
  readonly tokens: readonly number[];
  /** Whether the file names them, so that they can be judged. */
  readonly hasTokens: boolean;
  readonly logits?: Tensor;
}
