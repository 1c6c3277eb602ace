import type { OpParams } from '../../op-types.ts';
import { cpuKernel } from '../kernel.ts';

type Params = OpParams<'position_map'>;

const MAPPINGS: Readonly<Record<Params['mapping'], (position: number, period: number, base: number) => number>> = {
  position: (position) => position,
  ring: (position, period, base) => base + (position % period),
  block_start: (position, period) => position - (position % period),
  closed_count: (position, period) => Math.floor((position + 1) / period),
  closed_entry: (position, period, base) => ((position + 1) % period === 0 ? base + Math.floor(position / period) : -1),
};

export const position_map = cpuKernel<'position_map'>((operands, params) => {
  const { tokens, period, base } = params;
  const map = MAPPINGS[params.mapping];
  const y = operands.indices('y');
  return () => {
    for (let t = 0; t < tokens; t++) y[t] = map(params.cache_len + t, period, base);
  };
});
