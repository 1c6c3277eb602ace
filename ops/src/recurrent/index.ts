import { DELTA_GATES } from './delta-gates.ts';
import { GATED_DELTA_RULE } from './gated-delta-rule.ts';
import { HYPER_WEIGHTS } from './hyper-weights.ts';
import { KV_COMPRESS } from './kv-compress.ts';

export const RECURRENT_OPS = [DELTA_GATES, GATED_DELTA_RULE, KV_COMPRESS, HYPER_WEIGHTS];
