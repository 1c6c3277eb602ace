import { builtin } from '../builtin.ts';
import { project } from '../shared/project.ts';

const routing = /* wgsl */ `
fn matrix_of(vector: u32) -> i32 { return load_ids(vector); }

fn input_of(vector: u32) -> u32 { return vector / p.picks_per_input; }`;

export const expertMatmul = builtin<'expert_matmul'>(({ tokens, picks, rows, cols, shared_input }, context) => {
  const sizes = { picks_per_input: shared_input ? picks : 1 };
  return project({ vectors: tokens * picks, rows, cols, routing, sizes }, context);
});
