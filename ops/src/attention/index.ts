import { ATTENTION } from './attention.ts';
import { MERGE_ATTENTION } from './merge.ts';
import { PAGED_ATTENTION } from './paged-attention.ts';
import { ROPE } from './rope.ts';
import { SOFTMAX } from './softmax.ts';
import { SPARSE_ATTENTION } from './sparse-attention.ts';

export const ATTENTION_OPS = [ROPE, ATTENTION, SPARSE_ATTENTION, PAGED_ATTENTION, MERGE_ATTENTION, SOFTMAX];
