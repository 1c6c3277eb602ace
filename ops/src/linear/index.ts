import { EMBEDDING } from './embedding.ts';
import { EXPERT_MATMUL } from './expert-matmul.ts';
import { GROUPED_MATMUL } from './grouped-matmul.ts';
import { HYPER_MIX } from './hyper-mix.ts';
import { MATMUL } from './matmul.ts';
import { MATVEC } from './matvec.ts';
import { SCALED_MATMUL } from './scaled-matmul.ts';
import { SHORT_CONV } from './short-conv.ts';
import { WEIGHTED_SUM } from './weighted-sum.ts';

export const LINEAR_OPS = [
  MATVEC,
  MATMUL,
  SCALED_MATMUL,
  GROUPED_MATMUL,
  EXPERT_MATMUL,
  EMBEDDING,
  WEIGHTED_SUM,
  HYPER_MIX,
  SHORT_CONV,
];
