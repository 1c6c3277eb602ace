import type { Call, View } from '@opdiff/harness/device';
import { isBlockQuant, isScaled } from '@opdiff/harness/dtype';
import { cached } from '@opdiff/harness/helpers';
import { spanOf } from '@opdiff/harness/view';
import type { Dispatch, Hardware } from '../builtin.ts';
import { accessors, copier, declaration, type Slot } from './access.ts';
import { ENCODERS } from './encoders.ts';
import { CONVERSIONS } from './formats.ts';
import { type Library, library, link } from './link.ts';
import { MATH } from './math.ts';
import { quantLibrary } from './quants.ts';
import { scaleSizes } from './scaled.ts';
import { entryPoint, SOLO_WORKGROUP, type Team, teamFunctions } from './team.ts';

/** One member of the uniform `p`. */
export interface Member {
  readonly name: string;
  readonly type: 'u32' | 'f32';
  readonly value: number;
}

interface Linked {
  readonly source: string;
  /** `p`, `scratch` and the operands that the source uses. */
  readonly bindings: readonly { readonly name: string; readonly binding: number }[];
}

export interface Shader extends Linked {
  readonly members: readonly Member[];
  readonly workgroups: number;
}

const UNIFORM_BINDING = 0;
const SCRATCH_BINDING = 1;
const FIRST_OPERAND_BINDING = 2;
const LARGE_BYTES = 2 ** 21;

/** Offsets depend on the subgroup's index, which is the same in all its lanes, though the compiler cannot tell. */
const ENABLE_MATRICES = /* wgsl */ `enable chromium_experimental_subgroup_matrix;
diagnostic(off, chromium.subgroup_matrix_uniformity);`;

/** Linking takes longer than a small case, so its results are kept: by kernel code, then by all else that it reads. */
const linked = new Map<string, Map<string, Linked>>();

/** Elements from one row to the next. */
export function stepOf({ shape, rowStride }: View): number {
  return rowStride ?? shape[shape.length - 1];
}

function holdsVectors(view: View, elements = 4): boolean {
  if (isScaled(view.dtype)) return false;
  if (isBlockQuant(view.dtype)) return spanOf(view) % 8 === 0;
  return stepOf(view) % elements === 0 && view.shape[view.shape.length - 1] % elements === 0;
}

function slotsOf({ operands, writes }: Call, { code, slab }: Dispatch, { teamwork, nativeF16 }: Hardware): Slot[] {
  // In software, vector loads repay their own pipeline only on large operands.
  const worthIt = teamwork !== 'solo' || Object.values(operands).some((view) => spanOf(view) >= LARGE_BYTES);
  return Object.entries(operands).map(([name, view]) => {
    const writer = writes.includes(name) ? name : writes.find((other) => operands[other]?.buffer === view.buffer);
    const writable = writer !== undefined;
    const gains = worthIt && (isBlockQuant(view.dtype) || code.includes(`quad_${name}(`));
    const wide = gains && !writable && holdsVectors(view);
    const octets = code.includes(`eight_${name}(`) && !writable && holdsVectors(view, 8);
    const { dtype } = view;
    return {
      name,
      dtype,
      storage: writer ?? name,
      writable,
      wide,
      octets,
      scaledSlab: isScaled(dtype) && name === 'w' && slab !== undefined,
      nativeF16: nativeF16 && wide && dtype === 'f16',
    };
  });
}

/** The dispatch's own members, then `x_step` for each operand `x`, then what its scales need. */
function membersOf({ operands }: Call, { items, sizes = {}, reals = {} }: Dispatch): Member[] {
  const steps = Object.entries(operands).map(([name, view]): [string, number] => [`${name}_step`, stepOf(view)]);
  const ofScales = Object.keys(operands).flatMap((name) => scaleSizes(name, operands));
  const integers = [...Object.entries({ items, ...sizes }), ...steps, ...ofScales];
  return [
    ...integers.map(([name, value]): Member => ({ name, type: 'u32', value: Number(value) })),
    ...Object.entries(reals).map(([name, value]): Member => ({ name, type: 'f32', value })),
  ];
}

function libraryFor(slots: readonly Slot[], team: Team, nativeF16: boolean): Library {
  const generated = [
    `@group(0) @binding(${SCRATCH_BINDING}) var<storage, read_write> scratch: array<vec4f>;`,
    ...slots.map((slot, index) => declaration(slot, FIRST_OPERAND_BINDING + index)),
    ...slots.map(accessors),
    ...slots.flatMap((source) => slots.map((target) => copier(source, target))),
    teamFunctions(team),
  ];
  const packed = slots.map(({ dtype }) => dtype).find(isBlockQuant);
  return {
    ...CONVERSIONS,
    ...ENCODERS,
    ...MATH,
    ...(packed && quantLibrary(packed, nativeF16)),
    ...library(generated.join('\n\n')),
  };
}

function linkAll(code: string, slots: readonly Slot[], team: Team, fields: string, nativeF16: boolean): Linked {
  const needed = link(code, libraryFor(slots, team, nativeF16));
  const source = [
    ...([code, ...needed.values()].some((text) => text.includes('<f16')) ? ['enable f16;'] : []),
    ...(code.includes('subgroup_matrix') ? [ENABLE_MATRICES] : []),
    entryPoint(team),
    `struct Params { ${fields} }`,
    `@group(0) @binding(${UNIFORM_BINDING}) var<uniform> p: Params;`,
    code.replaceAll('var<team>', team.teamwork === 'solo' ? 'var<private>' : 'var<workgroup>'),
    ...needed.values(),
  ].join('\n');
  const operands = slots.map(({ name }, index) => ({ name, binding: FIRST_OPERAND_BINDING + index }));
  const bindings = [
    { name: 'p', binding: UNIFORM_BINDING },
    ...(needed.has('scratch') ? [{ name: 'scratch', binding: SCRATCH_BINDING }] : []),
    ...operands.filter(({ name }) => needed.has(`${name}_words`)),
  ];
  return { source, bindings };
}

/** The whole shader of one dispatch. Its source depends on types and not on sizes, so that pipelines are few. */
export function assemble(call: Call, dispatch: Dispatch, hardware: Hardware): Shader {
  const { code, items } = dispatch;
  const lanes = hardware.teamwork === 'solo' ? 1 : (dispatch.lanes ?? 1);
  const team: Team = { teamwork: lanes === 1 ? 'solo' : hardware.teamwork, lanes, subgroupSize: hardware.subgroupSize };
  const slots = slotsOf(call, dispatch, hardware);
  const members = membersOf(call, dispatch);
  const fields = members.map(({ name, type }) => `${name}: ${type}`).join(', ');

  const variants = cached(linked, code, () => new Map());
  const { nativeF16 } = hardware;
  const key = JSON.stringify([slots, team, fields, nativeF16]);
  const variant = cached(variants, key, () => linkAll(code, slots, team, fields, nativeF16));
  return { ...variant, members, workgroups: lanes === 1 ? Math.ceil(items / SOLO_WORKGROUP) : items };
}
