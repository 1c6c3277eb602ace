import { Argmax } from './argmax.ts';
import { ExpertRoute } from './expert-route.ts';
import { IndexerScores } from './indexer-scores.ts';
import { TopK } from './top-k.ts';

export const selectOps = {
  argmax: new Argmax(),
  top_k: new TopK(),
  expert_route: new ExpertRoute(),
  indexer_scores: new IndexerScores(),
};
