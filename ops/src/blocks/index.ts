import { DEEPSEEK_V4_ATTENTION } from './deepseek-v4-attention.ts';
import { LFM2_CONV_BLOCK } from './lfm2-conv-block.ts';
import { PAGED_ATTENTION_BLOCK } from './paged-attention-block.ts';
import { QWEN35_DELTA_BLOCK } from './qwen35-delta-block.ts';

export const BLOCKS_OPS = [DEEPSEEK_V4_ATTENTION, LFM2_CONV_BLOCK, QWEN35_DELTA_BLOCK, PAGED_ATTENTION_BLOCK];
