import type { ModelConfig } from '@opdiff/engine/config/config';
import { Model } from '@opdiff/engine/model';
import type { StoredTensor } from '@opdiff/engine/weights/store';
import type { Tensor } from '@opdiff/harness/tensor';

/** A model without its weights, as plain data. */
export interface ModelOutline {
  readonly name: string;
  readonly config: ModelConfig;
  readonly layers: readonly number[];
  readonly tensors: Readonly<Record<string, Omit<StoredTensor, 'read'>>>;
}

export type ReadTensor = (name: string) => Promise<Tensor>;

/** What another process or a page needs to run a model that is open here. */
export function offerModel({ name, config, layers, tensors: found }: Model): {
  outline: ModelOutline;
  read: ReadTensor;
} {
  const tensors = Object.fromEntries([...found].map(([tensor, { dtype, label }]) => [tensor, { dtype, label }]));
  return { outline: { name, config, layers, tensors }, read: (tensor) => (found.get(tensor) as StoredTensor).read() };
}

/** The same model at the other end. It fetches each weight when that is loaded. */
export function receiveModel({ name, config, layers, tensors }: ModelOutline, read: ReadTensor): Model {
  return new Model(name, config, (wanted) => ({ ...tensors[wanted.name], read: () => read(wanted.name) }), layers);
}
