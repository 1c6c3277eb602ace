/** The sequences of a call on a pool of states. `sequence_at` reads read-only memory, so a team agrees on its result. */
const SEQUENCE = /* wgsl */ `
struct Sequence { start: u32, end: u32, slot: u32, has_state: bool }`;

/** Without `batched`, a call has one sequence in a pool of one. The compiler folds these constants away. */
export const ONE_SEQUENCE = /* wgsl */ `${SEQUENCE}

fn sequence_at(seq: u32) -> Sequence { return Sequence(0, p.tokens, 0, true); }`;

export const SEQUENCES = /* wgsl */ `${SEQUENCE}

fn sequence_at(seq: u32) -> Sequence {
  let bounds = vec2u(vec2i(load_seq_starts(seq), load_seq_starts(seq + 1)));
  return Sequence(bounds.x, bounds.y, u32(load_state_slots(seq)), load_has_state(seq) != 0);
}`;
