/** The sequences of a call on a pool of states, by `sequence_at`. */
import type { Dispatch } from '../builtin.ts';
import type { Teamwork } from '../shader/team.ts';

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

const LIST = /* wgsl */ `${SEQUENCES}

fn run(seq: u32) {
  let own = sequence_at(seq);
  scratch[seq] = vec4f(vec4u(own.start, own.end, own.slot, u32(own.has_state)));
}`;

/** For a kernel that would bind more than the eight buffers of every adapter: puts the three lists in one. */
export function listSequences(seqs: number): Dispatch {
  return { code: LIST, items: seqs, scratch: seqs };
}

const OWN_ENTRY = /* wgsl */ `
fn entry_at(seq: u32) -> vec4u { return vec4u(scratch[seq]); }`;

/** A loop with barriers needs bounds that the compiler knows to be the same in every lane. */
const TEAM_ENTRY = /* wgsl */ `
var<workgroup> team_entry: vec4u;

fn entry_at(seq: u32) -> vec4u {
  if (lane == 0) { team_entry = vec4u(scratch[seq]); }
  return workgroupUniformLoad(&team_entry);
}`;

/** Reads what `listSequences` left. A team calls it once. */
export function listedSequences(teamwork: Teamwork): string {
  return /* wgsl */ `${SEQUENCE}${teamwork === 'solo' ? OWN_ENTRY : TEAM_ENTRY}

fn sequence_at(seq: u32) -> Sequence {
  let entry = entry_at(seq);
  return Sequence(entry.x, entry.y, entry.z, entry.w != 0);
}`;
}
