import { ARGMAX } from './argmax.ts';
import { EXPERT_ROUTE } from './expert-route.ts';
import { FILTER_LOGITS } from './filter-logits.ts';
import { INDEXER_SCORES } from './indexer-scores.ts';
import { TOP_K } from './top-k.ts';

export const SELECT_OPS = [ARGMAX, TOP_K, FILTER_LOGITS, EXPERT_ROUTE, INDEXER_SCORES];
