import { completeParams } from '@opdiff/harness/case';
import { NEVER_NEGATIVE } from '@opdiff/harness/conventions';
import { elementCount } from '@opdiff/harness/dtype';
import type { Tensors } from '@opdiff/harness/fault';
import { erased } from '@opdiff/harness/op-spec';
import type { Params } from '@opdiff/harness/params';
import { VALUES_ONLY } from '@opdiff/harness/precision';
import type { Value } from '@opdiff/harness/program/graph';
import { type Tensor, tensorOfValues } from '@opdiff/harness/tensor';
import { OPS } from '@opdiff/ops/index';
import type { DeepseekConfig, DeepseekLayer } from '../../config/config.ts';
import type { ModelNet } from '../../model-net.ts';

/** The weights of experts that someone else chose are those of hashed routing, with a table row for each token. */
function weightsOfChosen(chosen: Tensor, { logits }: Tensors, params: Params): Tensors {
  const spec = erased(OPS.expert_route);
  const [tokens] = chosen.shape;
  const token_ids = tensorOfValues('i32', [tokens], [...new Array(tokens).keys()]);
  const hashed = completeParams(spec, { ...params, routing: 'hashed', vocab: tokens });
  const { weights } = spec.reference({ logits, table: chosen, token_ids }, hashed, VALUES_ONLY);
  return { weights: { dtype: 'f64', shape: chosen.shape, data: weights.value } };
}

function route(
  net: ModelNet,
  x: Value,
  config: DeepseekConfig,
  { hashed }: DeepseekLayer,
): Record<'ids' | 'weights', Value> {
  const { vocab } = config;
  const { count: experts, picks, scale: route_scale } = config.experts;
  const logits = net.linear('moe.router', x, net.matrix('gate.weight'), [experts]);
  const guides = hashed
    ? { table: net.tensor('gate.tid2eid', [vocab, picks], { indicesBelow: experts }), token_ids: net.tokenIds() }
    : { bias: net.tensor('gate.bias', [experts], 'shift') };
  return net.call(
    OPS.expert_route,
    { tokens: net.tokens, experts, picks, route_scale, vocab, routing: hashed ? 'hashed' : 'learned' },
    { logits, ...guides },
    { ids: 'experts', weights: 'moe.weights' },
    { choice: { output: 'ids', range: [0, experts - 1], follow: weightsOfChosen } },
  );
}

/** w2 (silu(w1 x) ⊙ w3 x), with both factors clamped. `project` applies one of the three matrices. */
function expert(
  net: ModelNet,
  x: Value,
  { hidden, experts: { width, limit } }: DeepseekConfig,
  project: (stage: string, x: Value, matrix: string, rows: number) => Value,
): Value {
  const gate = project('gate', x, 'w1.weight', width);
  const up = project('up', x, 'w3.weight', width);
  const names = { y: { name: 'hidden', shape: gate.shape } };
  const { y } = net.call(OPS.clamped_swiglu, { count: elementCount(gate.shape), limit }, { gate, up }, names);
  return project('down', y, 'w2.weight', hidden);
}

/** The chosen experts, each by its weight, plus the expert that all tokens share. */
export function mixtureOfExperts(parent: ModelNet, x: Value, config: DeepseekConfig, layer: DeepseekLayer): Value {
  const net = parent.scope(undefined, 'ffn');
  const { count: experts, picks } = config.experts;
  const { tokens } = net;
  const { ids, weights } = route(net, x, config, layer);

  const routed = net.scope('moe', 'experts');
  const results = expert(routed, x, config, (stage, input, matrix, rows) => {
    const cols = input.shape[input.shape.length - 1];
    const w = routed.matrices(`*.${matrix}`, experts, [rows, cols]);
    const sizes = { tokens, picks, experts, rows, cols, shared_input: input === x };
    return routed.call(OPS.expert_matmul, sizes, { w, x: input, ids }, { y: stage }, { either: NEVER_NEGATIVE }).y;
  });
  const sizes = { tokens, terms: picks, cols: config.hidden };
  const { y: sum } = routed.call(OPS.weighted_sum, sizes, { x: results, weights }, { y: 'sum' });

  const shared = net.scope('shared', 'shared_experts');
  const common = expert(shared, x, config, (stage, input, matrix, rows) =>
    shared.linear(stage, input, shared.matrix(matrix), [rows]),
  );
  return net.combine('ffn', sum, 'add', common);
}
