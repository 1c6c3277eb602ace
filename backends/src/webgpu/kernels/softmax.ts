import { builtin } from '../builtin.ts';
import { lanesFor } from '../shader/team.ts';

/** The maximum is taken off before scaling, which is exact for nearby logits however large they are. */
const SOFTMAX = /* wgsl */ `
fn run(row: u32) {
  let start = row * p.x_step;
  var highest = LOWEST;
  for (var column = lane; column < p.cols; column += LANES) { highest = max(highest, load_x(start + column)); }
  highest = team_max(highest);
  var total = 0.0;
  for (var column = lane; column < p.cols; column += LANES) {
    total += decay(p.scale * (load_x(start + column) - highest));
  }
  total = team_sum(total);
  for (var column = lane; column < p.cols; column += LANES) {
    store_y(row * p.y_step + column, decay(p.scale * (load_x(start + column) - highest)) / total);
  }
}`;

export const softmax = builtin<'softmax'>(({ rows, cols, scale }) => ({
  code: SOFTMAX,
  items: rows,
  lanes: lanesFor(cols),
  sizes: { cols },
  reals: { scale },
}));
