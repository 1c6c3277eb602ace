/** What every mixture of experts has: a router, and a weighted sum of the experts that it chose. */
import { completeParams } from '@opdiff/harness/case';
import { NEVER_NEGATIVE } from '@opdiff/harness/conventions';
import type { Tensors } from '@opdiff/harness/fault';
import { erased } from '@opdiff/harness/op-spec';
import type { Params } from '@opdiff/harness/params';
import { VALUES_ONLY } from '@opdiff/harness/precision';
import type { Value } from '@opdiff/harness/program/graph';
import { type Tensor, tensorOfValues } from '@opdiff/harness/tensor';
import { OPS } from '@opdiff/ops/index';
import type { RouteParams } from '@opdiff/ops/select/expert-route';
import type { ModelNet } from '../model-net.ts';

/** Applies the matrix of the module that is named, which has `rows` rows. */
export type Project = (stage: string, x: Value, module: string, rows: number) => Value;

interface Chosen {
  /** How many there were to choose from. */
  readonly experts: number;
  readonly ids: Value;
  readonly weights: Value;
}

/** The weights of experts that someone else chose are those of hashed routing, with a table row for each token. */
function weightsOfChosen(chosen: Tensor, { logits }: Tensors, params: Params): Tensors {
  const spec = erased(OPS.expert_route);
  const [tokens] = chosen.shape;
  const token_ids = tensorOfValues('i32', [tokens], [...new Array(tokens).keys()]);
  const hashed = completeParams(spec, { ...params, routing: 'hashed', vocab: tokens });
  const { weights } = spec.reference({ logits, table: chosen, token_ids }, hashed, VALUES_ONLY);
  return { weights: { dtype: 'f64', shape: chosen.shape, data: weights.value } };
}

/** `guides` are the router's operands besides its logits. */
export function chooseExperts(
  net: ModelNet,
  x: Value,
  params: Partial<RouteParams> & Pick<RouteParams, 'experts' | 'picks'>,
  guides: Partial<Record<'bias' | 'table' | 'token_ids', Value>>,
): Chosen {
  const { experts } = params;
  const logits = net.linear('moe.router', x, net.matrix('gate.weight'), [experts]);
  const { ids, weights } = net.call(
    OPS.expert_route,
    { tokens: net.tokens, ...params },
    { logits, ...guides },
    { ids: 'experts', weights: 'moe.weights' },
    { choice: { output: 'ids', range: [0, experts - 1], follow: weightsOfChosen } },
  );
  return { experts, ids, weights };
}

/** `expert` wires one expert up, and its calls then run all the chosen ones. */
export function routedExperts(
  net: ModelNet,
  x: Value,
  { experts, ids, weights }: Chosen,
  sumStage: string,
  expert: (routed: ModelNet, project: Project) => Value,
): Value {
  const [tokens, picks] = ids.shape;
  const routed = net.scope('moe', 'experts');
  const results = expert(routed, (stage, input, module, rows) => {
    const cols = input.shape[input.shape.length - 1];
    const w = routed.matrices(`*.${module}.weight`, experts, [rows, cols]);
    const sizes = { tokens, picks, experts, rows, cols, shared_input: input === x };
    return routed.call(OPS.expert_matmul, sizes, { w, x: input, ids }, { y: stage }, { either: NEVER_NEGATIVE }).y;
  });
  const sizes = { tokens, terms: picks, cols: x.shape[1] };
  return net.call(OPS.weighted_sum, sizes, { x: results, weights }, { y: sumStage }).y;
}
