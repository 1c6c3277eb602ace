/**
 * How the lanes of a team, which share one item, combine their results. Kernels are written once for all three:
 * - `solo`: a team is a single invocation, and there are no barriers;
 * - `barriers`: a team is a workgroup that reduces through its memory, which every adapter can do;
 * - `subgroups`: a team is a workgroup that reduces with subgroup operations.
 */
export type Teamwork = 'solo' | 'barriers' | 'subgroups';

export interface Team {
  readonly teamwork: Teamwork;
  readonly lanes: number;
  readonly subgroupSize: number;
}

/** The items of one workgroup when each has a single invocation. */
export const SOLO_WORKGROUP = 64;

interface Reduction {
  readonly name: string;
  readonly type: string;
  readonly operation: 'Add' | 'Max';
}

const REDUCTIONS: readonly Reduction[] = [
  { name: 'team_sum', type: 'f32', operation: 'Add' },
  { name: 'team_max', type: 'f32', operation: 'Max' },
  { name: 'team_sum4', type: 'vec4f', operation: 'Add' },
  { name: 'team_max4', type: 'vec4f', operation: 'Max' },
  { name: 'team_sum_u32', type: 'u32', operation: 'Add' },
  { name: 'team_max_u32', type: 'u32', operation: 'Max' },
];

function reductionBody({ name, operation }: Reduction, { teamwork, lanes, subgroupSize }: Team): string {
  const combine = (a: string, b: string): string => (operation === 'Add' ? `${a} + ${b}` : `max(${a}, ${b})`);
  const parts = `${name}_parts`;
  if (teamwork === 'solo') return 'return value;';
  if (teamwork === 'subgroups' && lanes <= subgroupSize) return `return subgroup${operation}(value);`;
  if (teamwork === 'subgroups') {
    return /* wgsl */ `
      let part = subgroup${operation}(value);
      workgroupBarrier();
      if (subgroupElect()) { ${parts}[subgroup] = part; }
      workgroupBarrier();
      var total = ${parts}[0];
      for (var other = 1u; other < subgroup_count; other++) { total = ${combine('total', `${parts}[other]`)}; }
      return total;`;
  }
  return /* wgsl */ `
    ${parts}[lane] = value;
    for (var reach = LANES / 2; reach > 0; reach /= 2) {
      workgroupBarrier();
      if (lane < reach) { ${parts}[lane] = ${combine(`${parts}[lane]`, `${parts}[lane + reach]`)}; }
    }
    return workgroupUniformLoad(&${parts}[0]);`;
}

/** Reductions that give every lane the result, and `team_sync`, after which lanes see each other's `var<team>`. */
export function teamFunctions(team: Team): string {
  const reductions = REDUCTIONS.map(
    (reduction) => /* wgsl */ `
    var<workgroup> ${reduction.name}_parts: array<${reduction.type}, LANES>;

    fn ${reduction.name}(value: ${reduction.type}) -> ${reduction.type} { ${reductionBody(reduction, team)} }`,
  );
  return [...reductions, `fn team_sync() { ${team.teamwork === 'solo' ? '' : 'workgroupBarrier();'} }`].join('\n\n');
}

const SOLO_ENTRY = /* wgsl */ `
const LANES = 1u;
const lane = 0u;

@compute @workgroup_size(${SOLO_WORKGROUP})
fn main(
  @builtin(workgroup_id) id: vec3u,
  @builtin(num_workgroups) grid: vec3u,
  @builtin(local_invocation_index) local: u32,
) {
  let item = (id.y * grid.x + id.x) * ${SOLO_WORKGROUP} + local;
  if (item < p.items) { run(item); }
}`;

/**
 * Defines `LANES` and `lane`, and calls `run` for each item. Workgroups lie in a plane, since one axis holds too
 * few.
 */
export function entryPoint({ teamwork, lanes }: Team): string {
  if (teamwork === 'solo') return SOLO_ENTRY;
  const subgroups = teamwork === 'subgroups';
  return /* wgsl */ `${subgroups ? 'enable subgroups;' : ''}
const LANES = ${lanes}u;
var<private> lane: u32;
var<private> subgroup: u32;
var<private> subgroup_count: u32;

@compute @workgroup_size(LANES)
fn main(
  @builtin(workgroup_id) id: vec3u,
  @builtin(num_workgroups) grid: vec3u,
  @builtin(local_invocation_index) local: u32,
  ${subgroups ? '@builtin(subgroup_id) own_subgroup: u32, @builtin(num_subgroups) all_subgroups: u32,' : ''}
) {
  // The mask shows the driver the range, so that it drops Dawn's clamps on indices made from it.
  lane = local & (LANES - 1);
  ${subgroups ? 'subgroup = own_subgroup; subgroup_count = all_subgroups;' : ''}
  let item = id.y * grid.x + id.x;
  if (item < p.items) { run(item); }
}`;
}

/** Lanes for a row of this length: few distinct counts, since each is a pipeline. */
export function lanesFor(length: number): number {
  if (length <= 8) return 1;
  return length <= 256 ? 32 : 256;
}
