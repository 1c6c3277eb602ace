/** GGUF and transformers 5 stack a layer's experts in one tensor, and may put each gate and up matrix together. */
import type { Checkpoint, TensorInfo } from '@opdiff/checkpoints/checkpoint';
import { UsageError } from '@opdiff/harness/errors';
import type { DecoderConfig, ExpertsFfn } from '../config/config.ts';
import { shown, wrongShape } from './wrong-shape.ts';

/** A tensor of shape `[experts, matrices × rows, cols]`. */
interface Stack {
  readonly layer: number;
  readonly isDown: boolean;
  /** What the matrices of one expert would be called on their own, in order. */
  membersOf(expert: number): string[];
}

interface Member {
  readonly stack: string;
  readonly firstRow: number;
  readonly shape: readonly [rows: number, cols: number];
}

/** safetensors' types for codes whose scales lie in other tensors. */
const PACKED_TYPES = /^(F8_|U8$)/;
const LFM2_MODULES: Readonly<Record<string, string>> = { gate: 'w1', up: 'w3', down: 'w2' };

function ggufStack(name: string): Stack | undefined {
  const [, layer, roles] = /^blk\.(\d+)\.ffn_(gate|up|gate_up|down)_exps\.weight$/.exec(name) ?? [];
  if (layer === undefined) return undefined;
  const membersOf = (expert: number): string[] =>
    roles.split('_').map((role) => `blk.${layer}.ffn_${role}_exps.weight[${expert}]`);
  return { layer: Number(layer), isDown: roles === 'down', membersOf };
}

function folderStack(name: string): Stack | undefined {
  const pattern = /^((?:model\.|language_model\.)*layers\.(\d+)\.(mlp|feed_forward)\.experts)\.(gate_up|down)_proj$/;
  const [, start, layer, module, roles] = pattern.exec(name) ?? [];
  if (layer === undefined) return undefined;
  const membersOf = (expert: number): string[] =>
    roles
      .split('_')
      .map((role) => `${start}.${expert}.${module === 'mlp' ? `${role}_proj` : LFM2_MODULES[role]}.weight`);
  return { layer: Number(layer), isDown: roles === 'down', membersOf };
}

function split(
  checkpoint: Checkpoint,
  name: string,
  stack: Stack,
  ffn: ExpertsFfn,
  hidden: number,
): [string, Member][] {
  const shape = stack.isDown ? ([hidden, ffn.width] as const) : ([ffn.width, hidden] as const);
  const implied = [ffn.count, stack.membersOf(0).length * shape[0], shape[1]];
  const raw = checkpoint.describeRaw(name);
  if (raw && PACKED_TYPES.test(raw.type)) {
    throw new UsageError(
      `${raw.file}: tensor "${name}" is a stack of ${raw.type} experts. ` +
        'opdiff reads packed experts only where each has tensors of its own',
    );
  }
  const { file, shape: stored } = checkpoint.describe(name) as TensorInfo;
  if (shown(stored) !== shown(implied)) throw wrongShape(`${file}: tensor "${name}"`, stored, [implied]);
  return Array.from({ length: ffn.count }, (_, expert) => stack.membersOf(expert))
    .flat()
    .map((member, index) => [member, { stack: name, firstRow: index * shape[0], shape }]);
}

/** The checkpoint with a tensor for each matrix of each expert, which is read without the rest of its stack. */
export function withExpertsApart(checkpoint: Checkpoint, config: DecoderConfig): Checkpoint {
  const members = new Map<string, Member>();
  const others = new Set(checkpoint.names());
  for (const name of checkpoint.names()) {
    const stack = checkpoint.format === 'gguf' ? ggufStack(name) : folderStack(name);
    const ffn = stack && config.ffn[stack.layer];
    if (stack === undefined || ffn?.kind !== 'experts') continue;
    if ([...others].some((other) => other.startsWith(`${name}_`) && other.includes('scale'))) {
      const advice = 'opdiff reads packed experts only from a tensor for each: save the model in its original format';
      throw new UsageError(`${checkpoint.path}: tensor "${name}" is a packed stack of experts. ${advice}`);
    }
    others.delete(name);
    for (const [member, place] of split(checkpoint, name, stack, ffn, config.hidden)) {
      const twin = others.has(member) ? member : members.get(member)?.stack;
      if (twin)
        throw new UsageError(`${checkpoint.path}: tensors "${name}" and "${twin}" hold the same expert. Keep one`);
      members.set(member, place);
    }
  }
  if (members.size === 0) return checkpoint;
  return {
    ...checkpoint,
    names: () => [...others, ...members.keys()],
    describe(name) {
      const member = members.get(name);
      const info = checkpoint.describe(member?.stack ?? name);
      return info && member ? { ...info, shape: member.shape } : info;
    },
    read(name) {
      const member = members.get(name);
      return member ? checkpoint.readRows(member.stack, member.firstRow, member.shape[0]) : checkpoint.read(name);
    },
  };
}
