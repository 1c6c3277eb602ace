import { DeltaGates } from './delta-gates.ts';
import { GatedDeltaRule } from './gated-delta-rule.ts';
import { HyperWeights } from './hyper-weights.ts';
import { KvCompress } from './kv-compress.ts';

export const recurrentOps = {
  delta_gates: new DeltaGates(),
  gated_delta_rule: new GatedDeltaRule(),
  kv_compress: new KvCompress(),
  hyper_weights: new HyperWeights(),
};
