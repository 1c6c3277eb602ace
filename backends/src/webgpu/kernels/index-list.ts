import { builtin } from '../builtin.ts';

const SELECTED_ENTRIES = /* wgsl */ `
fn entry_at(token: u32, slot: u32) -> i32 { return load_selected(token * p.entries + slot); }`;

const CLOSED_ENTRIES = /* wgsl */ `
fn entry_at(token: u32, slot: u32) -> i32 {
  return select(-1, i32(slot), slot < u32(load_positions(token) + 1) / p.rate);
}`;

const RUN = /* wgsl */ `
fn run(index: u32) {
  let token = index / p.indices_step;
  let slot = index % p.indices_step;
  let ring = i32(p.ring);
  if (slot < p.window) {
    let position = load_positions(token) - i32(p.window) + 1 + i32(slot);
    store_indices(index, select(-1, position % ring, position >= 0));
  } else {
    let entry = entry_at(token, slot - p.window);
    store_indices(index, select(-1, ring + entry, entry >= 0));
  }
}`;

export const index_list = builtin<'index_list'>(({ tokens, window, ring, entries, rate, has_selected }) => ({
  code: (has_selected ? SELECTED_ENTRIES : CLOSED_ENTRIES) + RUN,
  items: tokens * (window + entries),
  sizes: { window, ring, entries, rate },
}));
