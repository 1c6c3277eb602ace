import type { Value } from '@opdiff/harness/program/graph';
import type { ModelNet } from '../model-net.ts';

/** What tells one kind of model from another. The residual is `[tokens, ...residualShape]`. */
export interface ModelFamily {
  readonly embeddingTensor: string;
  /** Where the output matrix is not the embedding. */
  readonly outputTensor: string;
  readonly residualShape: readonly number[];
  /** From the embeddings to the first residual. */
  enter(net: ModelNet, embeddings: Value): Value;
  /** Makes the stages `layers.N.mixer`, `layers.N.ffn` and, as its result, `layers.N.out`. */
  layer(net: ModelNet, index: number, residual: Value): Value;
  /** From the last residual to `final_norm`. */
  leave(net: ModelNet, residual: Value): Value;
}
