import { EVERY_CONVENTION } from '../every-convention.ts';
import type { HostModule } from '../host/kernel.ts';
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

/** Every op in f32 arithmetic on typed arrays. It shares no arithmetic and no decoder with the reference. */
export const cpuBackend: HostModule = {
  name: 'cpu',
  accepts: EVERY_CONVENTION,
  ops: {
    matvec,
    matmul,
    grouped_matmul: groupedMatmul,
    expert_matmul: expertMatmul,
    embedding,
    weighted_sum: weightedSum,
    hyper_mix: hyperMix,
    short_conv: shortConv,
    kv_cache_append_head_major: kvCacheAppendHeadMajor,
    kv_cache_append_token_major: kvCacheAppendTokenMajor,
    paged_kv_write: pagedKvWrite,
    cast,
    strided_copy: stridedCopy,
    scatter_rows: scatterRows,
    position_map: positionMap,
    index_list: indexList,
    rope,
    attention,
    paged_attention: pagedAttention,
    sparse_attention: sparseAttention,
    softmax,
    rms_norm: rmsNorm,
    l2_norm: l2Norm,
    gated_norm: gatedNorm,
    silu_mul: siluMul,
    clamped_swiglu: clampedSwiglu,
    activation,
    elementwise,
    argmax,
    top_k: topK,
    expert_route: expertRoute,
    indexer_scores: indexerScores,
    delta_gates: deltaGates,
    gated_delta_rule: gatedDeltaRule,
    kv_compress: kvCompress,
    hyper_weights: hyperWeights,
  },
};
