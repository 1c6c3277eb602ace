import { Embedding } from './embedding.ts';
import { ExpertMatmul } from './expert-matmul.ts';
import { GroupedMatmul } from './grouped-matmul.ts';
import { HyperMix } from './hyper-mix.ts';
import { Matmul } from './matmul.ts';
import { Matvec } from './matvec.ts';
import { ShortConv } from './short-conv.ts';
import { WeightedSum } from './weighted-sum.ts';

export const linearOps = {
  matvec: new Matvec(),
  matmul: new Matmul(),
  grouped_matmul: new GroupedMatmul(),
  expert_matmul: new ExpertMatmul(),
  embedding: new Embedding(),
  weighted_sum: new WeightedSum(),
  hyper_mix: new HyperMix(),
  short_conv: new ShortConv(),
};
