import { cpuKernel } from '../kernel.ts';

export const index_list = cpuKernel<'index_list'>((operands, { tokens, window, ring, entries, rate, has_selected }) => {
  const positions = operands.indices('positions');
  const selected = has_selected ? operands.indices('selected') : undefined;
  const indices = operands.indices('indices');
  return () => {
    let slot = 0;
    for (let t = 0; t < tokens; t++) {
      const end = positions[t] + 1;
      for (let position = end - window; position < end; position++)
        indices[slot++] = position < 0 ? -1 : position % ring;
      const closed = Math.floor(end / rate);
      for (let e = 0; e < entries; e++) {
        const unselected = e < closed ? e : -1;
        const entry = selected === undefined ? unselected : selected[t * entries + e];
        indices[slot++] = entry < 0 ? -1 : ring + entry;
      }
    }
  };
});
