import { DeepseekV4Attention } from './deepseek-v4-attention.ts';
import { Lfm2ConvBlock } from './lfm2-conv-block.ts';
import { PagedAttentionBlock } from './paged-attention-block.ts';
import { Qwen35DeltaBlock } from './qwen35-delta-block.ts';

export const blockOps = {
  deepseek_v4_attention: new DeepseekV4Attention(),
  lfm2_conv_block: new Lfm2ConvBlock(),
  qwen35_delta_block: new Qwen35DeltaBlock(),
  paged_attention_block: new PagedAttentionBlock(),
};
