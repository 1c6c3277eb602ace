import type { OpParams } from '../../op-types.ts';
import { scalingOf } from '../../rope-scaling.ts';
import { cpuKernel } from '../kernel.ts';
import { f32 } from '../vectors.ts';

type RopeParams = OpParams<'rope'>;

function scaledFrequencies(params: RopeParams): Float32Array | undefined {
  const scaling = scalingOf(params);
  if (scaling === undefined) return undefined;
  return new Float32Array(params.rotary_dim / 2).map((_, pair) => {
    const base = f32(2 ** f32(pair * f32(scaling.octavesPerPair)));
    const along = f32((scaling.byFrequency ? base : pair) - f32(scaling.start));
    const ramp = Math.min(Math.max(f32(along / f32(scaling.width)), 0), 1);
    return f32(base * f32(1 - ramp)) + f32(f32(base / params.factor) * ramp);
  });
}

/** For each pair, where its row of the positions starts. */
function positionRows({ tokens, rotary_dim, position_axes, height_pairs, width_pairs }: RopeParams): Int32Array {
  const pairs = rotary_dim / 2;
  return new Int32Array(pairs).map((_, pair) => {
    if (position_axes === 'one') return 0;
    const inTurn = position_axes === 'interleaved';
    if (inTurn ? pair % 3 === 2 && pair < 3 * width_pairs : pair >= pairs - width_pairs) return 2 * tokens;
    return (inTurn ? pair % 3 === 1 && pair < 3 * height_pairs : pair >= pairs - width_pairs - height_pairs)
      ? tokens
      : 0;
  });
}

export const rope = cpuKernel<'rope'>((operands, params) => {
  const { tokens, heads, head_dim, rotary_dim } = params;
  const x = operands.input('x', { width: head_dim });
  const positions = operands.indices('positions');
  const frequencies = scaledFrequencies(params) ?? operands.input('inv_freq');
  const rows = positionRows(params);
  const y = operands.output('y', { width: head_dim });
  const pairs = rotary_dim / 2;
  const start = params.placement === 'tail' ? head_dim - rotary_dim : 0;
  const [step, partner] = params.pairing === 'half' ? [1, pairs] : [2, 1];
  const direction = params.inverse ? -1 : 1;
  const gain = f32(scalingOf(params)?.gain ?? params.gain);
  return () => {
    y.set(x);
    for (let t = 0; t < tokens; t++) {
      for (let pair = 0; pair < pairs; pair++) {
        const angle = direction * f32(f32(positions[rows[pair] + t]) * frequencies[pair]);
        const cos = f32(gain * f32(Math.cos(angle)));
        const sin = f32(gain * f32(Math.sin(angle)));
        for (let head = 0; head < heads; head++) {
          const at = (t * heads + head) * head_dim + start + pair * step;
          const a = y[at];
          const b = y[at + partner];
          y[at] = f32(a * cos) - f32(b * sin);
          y[at + partner] = f32(a * sin) + f32(b * cos);
        }
      }
    }
  };
});
