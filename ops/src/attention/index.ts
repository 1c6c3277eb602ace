import { Attention } from './attention.ts';
import { PagedAttention } from './paged-attention.ts';
import { Rope } from './rope.ts';
import { Softmax } from './softmax.ts';
import { SparseAttention } from './sparse-attention.ts';

export const attentionOps = {
  rope: new Rope(),
  attention: new Attention(),
  sparse_attention: new SparseAttention(),
  paged_attention: new PagedAttention(),
  softmax: new Softmax(),
};
