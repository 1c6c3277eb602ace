import { VIEW_ALIGNMENT } from '@opdiff/harness/device';
import { byteLength, elementCount, isBlockQuant, roundUp } from '@opdiff/harness/dtype';
import type { Dispatch, PlanContext } from '../builtin.ts';
import { stepOf } from '../shader/assemble.ts';

/** Shaders address packed blocks by byte, in a u32. */
const MAX_ADDRESSABLE_BYTES = 2 ** 31;
const VECTOR_BYTES = 16;

/** For kernels that read `w` through `overSlabs`. Rows are counted through all of its matrices. */
export const SLAB_ROWS = /* wgsl */ `
fn in_slab(row: u32) -> bool { return row - p.slab_first < p.slab_rows; }

// In bytes for packed blocks, else in elements. A row outside the slab gets the place of one inside.
fn slab_start(row: u32) -> u32 { return p.slab_skip + min(row - p.slab_first, p.slab_rows - 1) * p.slab_pitch; }`;

/** Repeats a dispatch over runs of rows of `w` that each fit one binding: just once, for all but the largest. */
export function overSlabs(dispatch: Dispatch, { views: { w }, bindingBytes }: PlanContext): Dispatch[] {
  const rows = elementCount(w.shape.slice(0, -1));
  const rowBytes = byteLength(w.dtype, stepOf(w));
  const unit = isBlockQuant(w.dtype) ? 1 : byteLength(w.dtype, 1);
  // A binding starts at an aligned byte before its first row, and ends on a whole vector, or with the operand.
  const room = Math.min(bindingBytes, MAX_ADDRESSABLE_BYTES) - VIEW_ALIGNMENT - VECTOR_BYTES;
  const rowsPerSlab = Math.max(1, Math.floor(room / rowBytes));
  return Array.from({ length: Math.ceil(rows / rowsPerSlab) }, (_, index) => {
    const first = index * rowsPerSlab;
    const count = Math.min(rowsPerSlab, rows - first);
    const skip = (first * rowBytes) % VIEW_ALIGNMENT;
    const sizes = { slab_first: first, slab_rows: count, slab_skip: skip / unit, slab_pitch: rowBytes / unit };
    const offset = first * rowBytes - skip;
    const end = Math.min(roundUp((first + count) * rowBytes, VECTOR_BYTES), roundUp(rows * rowBytes, 4));
    const slab = { offset, size: end - offset };
    return { ...dispatch, sizes: { ...dispatch.sizes, ...sizes }, slab };
  });
}
