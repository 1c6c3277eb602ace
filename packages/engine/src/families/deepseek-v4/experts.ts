import { elementCount } from '@opdiff/harness/dtype';
import type { Value } from '@opdiff/harness/program/graph';
import { OPS } from '@opdiff/ops/index';
import type { DeepseekConfig, DeepseekLayer } from '../../config/config.ts';
import type { ModelNet } from '../../model-net.ts';
import { chooseExperts, type Project, routedExperts } from '../experts.ts';

/** w2 (silu(w1 x) ⊙ w3 x), with both factors clamped. `project` applies one of the three matrices. */
function expert(
  net: ModelNet,
  x: Value,
  { hidden, experts: { width, limit } }: DeepseekConfig,
  project: Project,
): Value {
  const gate = project('gate', x, 'w1', width);
  const up = project('up', x, 'w3', width);
  const names = { y: { name: 'hidden', shape: gate.shape } };
  const { y } = net.call(OPS.clamped_swiglu, { count: elementCount(gate.shape), limit }, { gate, up }, names);
  return project('down', y, 'w2', hidden);
}

/** The chosen experts, each by its weight, plus the expert that all tokens share. */
export function mixtureOfExperts(parent: ModelNet, x: Value, config: DeepseekConfig, { hashed }: DeepseekLayer): Value {
  const net = parent.scope(undefined, 'ffn');
  const { vocab } = config;
  const { count: experts, picks, scale: route_scale } = config.experts;
  const guides = hashed
    ? { table: net.tensor('gate.tid2eid', [vocab, picks], { indicesBelow: experts }), token_ids: net.tokenIds() }
    : { bias: net.tensor('gate.bias', [experts], 'shift') };
  const routing = hashed ? 'hashed' : 'learned';
  const chosen = chooseExperts(net, x, { experts, picks, route_scale, vocab, routing }, guides);
  const sum = routedExperts(net, x, chosen, 'moe.sum', (routed, project) => expert(routed, x, config, project));

  const shared = net.scope('shared', 'shared_experts');
  const common = expert(shared, x, config, (stage, input, matrix, rows) =>
    shared.linear(stage, input, shared.matrix(`${matrix}.weight`), [rows]),
  );
  return net.combine('ffn', sum, 'add', common);
}
