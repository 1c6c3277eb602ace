import { erased, type OpSpec, type SomeOp } from '@opdiff/harness/op-spec';
import { ATTENTION } from './attention/attention.ts';
import { PAGED_ATTENTION } from './attention/paged-attention.ts';
import { ROPE } from './attention/rope.ts';
import { SOFTMAX } from './attention/softmax.ts';
import { SPARSE_ATTENTION } from './attention/sparse-attention.ts';
import { DEEPSEEK_V4_ATTENTION } from './blocks/deepseek-v4-attention.ts';
import { LFM2_CONV_BLOCK } from './blocks/lfm2-conv-block.ts';
import { PAGED_ATTENTION_BLOCK } from './blocks/paged-attention-block.ts';
import { QWEN35_DELTA_BLOCK } from './blocks/qwen35-delta-block.ts';
import { EMBEDDING } from './linear/embedding.ts';
import { EXPERT_MATMUL } from './linear/expert-matmul.ts';
import { GROUPED_MATMUL } from './linear/grouped-matmul.ts';
import { HYPER_MIX } from './linear/hyper-mix.ts';
import { MATMUL } from './linear/matmul.ts';
import { MATVEC } from './linear/matvec.ts';
import { SHORT_CONV } from './linear/short-conv.ts';
import { WEIGHTED_SUM } from './linear/weighted-sum.ts';
import { CAST } from './movement/cast.ts';
import { INDEX_LIST } from './movement/index-list.ts';
import { KV_CACHE_APPEND_HEAD_MAJOR, KV_CACHE_APPEND_TOKEN_MAJOR } from './movement/kv-cache-append.ts';
import { PAGED_KV_WRITE } from './movement/paged-kv-write.ts';
import { POSITION_MAP } from './movement/position-map.ts';
import { SCATTER_ROWS } from './movement/scatter-rows.ts';
import { STRIDED_COPY } from './movement/strided-copy.ts';
import { GATED_NORM } from './normalize/gated-norm.ts';
import { L2_NORM } from './normalize/l2-norm.ts';
import { RMS_NORM } from './normalize/rms-norm.ts';
import { ACTIVATION } from './pointwise/activation.ts';
import { CLAMPED_SWIGLU } from './pointwise/clamped-swiglu.ts';
import { ELEMENTWISE } from './pointwise/elementwise.ts';
import { SILU_MUL } from './pointwise/silu-mul.ts';
import { DELTA_GATES } from './recurrent/delta-gates.ts';
import { GATED_DELTA_RULE } from './recurrent/gated-delta-rule.ts';
import { HYPER_WEIGHTS } from './recurrent/hyper-weights.ts';
import { KV_COMPRESS } from './recurrent/kv-compress.ts';
import { ARGMAX } from './select/argmax.ts';
import { EXPERT_ROUTE } from './select/expert-route.ts';
import { INDEXER_SCORES } from './select/indexer-scores.ts';
import { TOP_K } from './select/top-k.ts';

/** Reports and docs list the ops in this order. */
const SPECS = [
  MATVEC,
  MATMUL,
  GROUPED_MATMUL,
  EXPERT_MATMUL,
  EMBEDDING,
  WEIGHTED_SUM,
  HYPER_MIX,
  SHORT_CONV,
  ROPE,
  ATTENTION,
  SPARSE_ATTENTION,
  PAGED_ATTENTION,
  SOFTMAX,
  RMS_NORM,
  L2_NORM,
  GATED_NORM,
  SILU_MUL,
  CLAMPED_SWIGLU,
  ACTIVATION,
  ELEMENTWISE,
  ARGMAX,
  TOP_K,
  EXPERT_ROUTE,
  INDEXER_SCORES,
  DELTA_GATES,
  GATED_DELTA_RULE,
  KV_COMPRESS,
  HYPER_WEIGHTS,
  KV_CACHE_APPEND_HEAD_MAJOR,
  KV_CACHE_APPEND_TOKEN_MAJOR,
  PAGED_KV_WRITE,
  CAST,
  STRIDED_COPY,
  SCATTER_ROWS,
  POSITION_MAP,
  INDEX_LIST,
  DEEPSEEK_V4_ATTENTION,
  LFM2_CONV_BLOCK,
  QWEN35_DELTA_BLOCK,
  PAGED_ATTENTION_BLOCK,
];

export type Ops = { [Spec in (typeof SPECS)[number] as Spec['name']]: Spec };
export type OpName = keyof Ops;

/** Every built-in op, under its name. */
export const OPS = Object.fromEntries(SPECS.map((spec): [string, SomeOp] => [spec.name, erased(spec)])) as Ops;

export const ALL_OPS: readonly OpSpec[] = SPECS.map(erased);
