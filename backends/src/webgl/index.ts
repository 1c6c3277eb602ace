import { EVERY_CONVENTION } from '../every-convention.ts';
import { activation } from './kernels/activation.ts';
import { argmax } from './kernels/argmax.ts';
import { attention } from './kernels/attention.ts';
import { cast } from './kernels/cast.ts';
import { clampedSwiglu } from './kernels/clamped-swiglu.ts';
import { deltaGates } from './kernels/delta-gates.ts';
import { elementwise } from './kernels/elementwise.ts';
import { embedding } from './kernels/embedding.ts';
import { expertMatmul } from './kernels/expert-matmul.ts';
import { expertRoute } from './kernels/expert-route.ts';
import { gatedDeltaRule } from './kernels/gated-delta-rule.ts';
import { gatedNorm } from './kernels/gated-norm.ts';
import { groupedMatmul } from './kernels/grouped-matmul.ts';
import { hyperMix } from './kernels/hyper-mix.ts';
import { hyperWeights } from './kernels/hyper-weights.ts';
import { indexList } from './kernels/index-list.ts';
import { indexerScores } from './kernels/indexer-scores.ts';
import { kvCacheAppendHeadMajor } from './kernels/kv-cache-append-head-major.ts';
import { kvCacheAppendTokenMajor } from './kernels/kv-cache-append-token-major.ts';
import { kvCompress } from './kernels/kv-compress.ts';
import { l2Norm } from './kernels/l2-norm.ts';
import { matmul } from './kernels/matmul.ts';
import { matvec } from './kernels/matvec.ts';
import { pagedAttention } from './kernels/paged-attention.ts';
import { pagedKvWrite } from './kernels/paged-kv-write.ts';
import { positionMap } from './kernels/position-map.ts';
import { rmsNorm } from './kernels/rms-norm.ts';
import { rope } from './kernels/rope.ts';
import { scatterRows } from './kernels/scatter-rows.ts';
import { shortConv } from './kernels/short-conv.ts';
import { siluMul } from './kernels/silu-mul.ts';
import { softmax } from './kernels/softmax.ts';
import { sparseAttention } from './kernels/sparse-attention.ts';
import { stridedCopy } from './kernels/strided-copy.ts';
import { topK } from './kernels/top-k.ts';
import { weightedSum } from './kernels/weighted-sum.ts';
import type { WebGlModule } from './types.ts';

/** Our gpu.js kernels. Importing them loads neither gpu.js nor anything of a page. */
export const webglBackend: WebGlModule = {
  name: 'webgl',
  kind: 'webgl',
  accepts: EVERY_CONVENTION,
  ops: {
    activation,
    argmax,
    attention,
    cast,
    clamped_swiglu: clampedSwiglu,
    delta_gates: deltaGates,
    elementwise,
    embedding,
    expert_matmul: expertMatmul,
    expert_route: expertRoute,
    gated_delta_rule: gatedDeltaRule,
    gated_norm: gatedNorm,
    grouped_matmul: groupedMatmul,
    hyper_mix: hyperMix,
    hyper_weights: hyperWeights,
    index_list: indexList,
    indexer_scores: indexerScores,
    kv_cache_append_head_major: kvCacheAppendHeadMajor,
    kv_cache_append_token_major: kvCacheAppendTokenMajor,
    kv_compress: kvCompress,
    l2_norm: l2Norm,
    matmul,
    matvec,
    paged_attention: pagedAttention,
    paged_kv_write: pagedKvWrite,
    position_map: positionMap,
    rms_norm: rmsNorm,
    rope,
    scatter_rows: scatterRows,
    short_conv: shortConv,
    silu_mul: siluMul,
    softmax,
    sparse_attention: sparseAttention,
    strided_copy: stridedCopy,
    top_k: topK,
    weighted_sum: weightedSum,
  },
};
