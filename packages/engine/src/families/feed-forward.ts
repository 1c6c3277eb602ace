import { elementCount } from '@opdiff/harness/dtype';
import type { Value } from '@opdiff/harness/program/graph';
import { OPS } from '@opdiff/ops/index';
import type { ExpertsFfn, FeedForward } from '../config/config.ts';
import type { ModelNet } from '../model-net.ts';
import { chooseExperts, type Project, routedExperts } from './experts.ts';
import { projection } from './projection.ts';

/** The module of a layer that holds its feed-forward, and the three matrices in it or in each of its experts. */
export type FfnTensors = Readonly<Record<'module' | 'gate' | 'up' | 'down', string>>;

/** silu(gate x) ⊙ up x */
function gatedHidden(net: ModelNet, x: Value, width: number, tensors: FfnTensors, project: Project): Value {
  const gate = project('gate', x, tensors.gate, width);
  const up = project('up', x, tensors.up, width);
  const names = { y: { name: 'hidden', shape: gate.shape } };
  return net.call(OPS.silu_mul, { count: elementCount(gate.shape) }, { gate, up }, names).y;
}

function projector(net: ModelNet, bias: boolean): Project {
  return (stage, x, matrix, rows) => projection(net, stage, x, { module: matrix, bias }, [rows]);
}

/** Qwen3.5's: each token scales it by the sigmoid of one more projection. */
function sharedExpert(parent: ModelNet, x: Value, width: number, tensors: FfnTensors): Value {
  const [rows, cols] = x.shape;
  const net = parent.scope('shared', 'shared_expert');
  const project = projector(net, false);
  const a = project('down', gatedHidden(net, x, width, tensors, project), tensors.down, cols);
  const b = parent.linear('shared.router', x, parent.matrix('shared_expert_gate.weight'), [1]);
  return net.call(OPS.elementwise, { rows, cols, operation: 'gate', broadcast: 'column' }, { a, b }, { y: 'gated' }).y;
}

function mixture(net: ModelNet, x: Value, ffn: ExpertsFfn, tensors: FfnTensors): Value {
  const { count: experts, picks, width, scoring, renormalize, eps, sharedWidth } = ffn;
  const router = { experts, picks, scoring, renormalize, route_scale: ffn.scale, has_bias: ffn.bias };
  const bias = ffn.bias ? net.tensor('expert_bias', [experts], 'shift') : undefined;
  const chosen = chooseExperts(net, x, eps ? { ...router, has_eps: true, eps } : router, { bias });
  const sum = routedExperts(net, x, chosen, sharedWidth ? 'moe.sum' : 'ffn', (routed, project) =>
    project('down', gatedHidden(routed, x, width, tensors, project), tensors.down, x.shape[1]),
  );
  return sharedWidth ? net.combine('ffn', sum, 'add', sharedExpert(net, x, sharedWidth, tensors)) : sum;
}

/** SwiGLU, or a mixture of them. Its last stage is `ffn`. */
export function feedForward(layer: ModelNet, x: Value, ffn: FeedForward, tensors: FfnTensors): Value {
  const net = layer.scope(undefined, tensors.module);
  if (ffn.kind === 'experts') return mixture(net, x, ffn, tensors);
  const mlp = net.scope('mlp');
  const hidden = gatedHidden(mlp, x, ffn.width, tensors, projector(mlp, ffn.bias));
  return projector(net, ffn.bias)('ffn', hidden, tensors.down, x.shape[1]);
}
