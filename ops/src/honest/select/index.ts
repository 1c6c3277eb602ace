import type { VariantsByOp } from '../variants.ts';
import { argmaxVariants } from './argmax.ts';
import { expertRouteVariants } from './expert-route.ts';
import { indexerScoresVariants } from './indexer-scores.ts';
import { topKVariants } from './top-k.ts';

export const selectVariants: VariantsByOp = {
  argmax: argmaxVariants,
  top_k: topKVariants,
  expert_route: expertRouteVariants,
  indexer_scores: indexerScoresVariants,
};
