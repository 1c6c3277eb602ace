import { U } from '@opdiff/harness/bounds/units';
import { CONVENTIONS } from '@opdiff/harness/conventions';
import { bounded } from '@opdiff/harness/expected';
import { type EdgeCase, type Family, type InputsOf, OpSpec, type OutputsOf } from '@opdiff/harness/op-spec';
import type { OperandTable } from '@opdiff/harness/operand';
import { flag, type ParamsOf, size } from '@opdiff/harness/params';
import type { Arithmetic } from '@opdiff/harness/precision';
import { uniform } from '@opdiff/harness/sources';
import { valuesOf } from '@opdiff/harness/tensor';

const params = {
  tokens: size('tokens', { default: 3, drawUpTo: 9, typical: [1] }),
  rate: size('positions in a block', { default: 4, drawUpTo: 40, typical: [4, 128] }),
  width: size('channels of an entry', { default: 6, drawUpTo: 140, typical: [128, 512] }),
  ring: size('rows of values and logits; position s lives in row s % ring', {
    default: ({ rate }) => 2 * rate + 1,
    drawUpTo: 100,
  }),
  overlap: flag('pool the first halves of the previous block with the second halves of this one', false),
  act_type: CONVENTIONS.act_type,
};
type Params = ParamsOf<typeof params>;

const halvesOf = ({ overlap }: Params): number => (overlap ? 2 : 1);
const ringShape = (p: Params): Record<string, number> => ({ ring: p.ring, channels: halvesOf(p) * p.width });

const operands = {
  values: { access: 'read', type: 'act_type', shape: ringShape },
  logits: { access: 'read', type: 'act_type', shape: ringShape },
  ape: { access: 'read', type: 'f32', shape: (p) => ({ rate: p.rate, channels: halvesOf(p) * p.width }) },
  positions: { access: 'read', type: 'i32', shape: ({ tokens }) => ({ tokens }) },
  y: { access: 'write', type: 'act_type', shape: ({ tokens, width }) => ({ tokens, width }) },
} satisfies OperandTable<Params>;
type Operands = typeof operands;

export class KvCompress extends OpSpec<typeof params, Operands> {
  readonly name = 'kv_compress';
  readonly formula = 'y[t, c] = Σₛ softmaxₛ(logits[s, c] + ape[s % rate, c]) · values[s, c]';
  readonly bound = 'that of attention';
  readonly params = params;
  readonly operands = operands;
  readonly families: Record<string, Family<Params, Operands>> = {
    uniform: {
      about: 'logits in ±3',
      draw: ({ tokens, rate }) => ({
        values: uniform(-2, 2),
        logits: uniform(-3, 3),
        ape: uniform(-1, 1),
        positions: Array.from({ length: tokens }, (_, t) => 2 * rate - 1 + t),
      }),
    },
  };
  readonly cases: EdgeCase<Params>[] = [{ why: 'the defaults' }, { why: 'overlap', overlap: true }];

  override problem(p: Params): string | undefined {
    const least = halvesOf(p) * p.rate;
    return p.ring < least ? `ring must be ${least} or more, to hold every position that is pooled` : undefined;
  }

  override repair(p: Params): Partial<Params> {
    const least = halvesOf(p) * p.rate;
    return p.ring < least ? { ring: least } : {};
  }

  reference(inputs: InputsOf<Operands>, p: Params, _arithmetic: Arithmetic): OutputsOf<Operands> {
    const { tokens, rate, width, ring } = p;
    const [values, logits, ape] = [inputs.values, inputs.logits, inputs.ape].map(valuesOf);
    const channels = halvesOf(p) * width;
    const y = bounded(tokens * width);
    for (let t = 0; t < tokens; t++) {
      const end = inputs.positions.data[t] + 1;
      if (end % rate !== 0) continue;
      const start = Math.max(0, end - halvesOf(p) * rate);
      for (let c = 0; c < width; c++) {
        const slots = Array.from({ length: end - start }, (_, i) => {
          const channel = c + (p.overlap && start + i >= end - rate ? width : 0);
          const at = ((start + i) % ring) * channels + channel;
          return { value: values[at], logit: logits[at] + ape[((start + i) % rate) * channels + channel] };
        });
        const top = Math.max(...slots.map(({ logit }) => logit));
        const total = slots.reduce((sum, { logit }) => sum + Math.exp(logit - top), 0);
        for (const { logit, value } of slots) {
          const term = (Math.exp(logit - top) / total) * value;
          y.value[t * width + c] += term;
          y.radius[t * width + c] +=
            U * (2 * slots.length + 16 * (2 + Math.abs(logit) + Math.abs(top))) * Math.abs(term);
        }
      }
    }
    return { y };
  }
}
