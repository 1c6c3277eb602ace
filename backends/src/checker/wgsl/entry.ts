/** The JavaScript that starts one invocation of an entry point. */
import { type AttributeElem, type FnElem, typeOfDecl } from 'wesl/core';
import { NotCovered } from '../run/watch.ts';
import { Body } from './body.ts';
import { valueFor } from './expression.ts';
import { kindOf } from './operators.ts';
import { argumentsOf } from './parse.ts';
import { store } from './places.ts';
import type { CompiledUnit } from './unit.ts';

export interface Entry {
  /** The body of a function of `index`, `group` and `groups`. */
  readonly code: string;
  /** Its invocations, along each axis. */
  readonly size: readonly number[];
  readonly waits: boolean;
  readonly usesSubgroups: boolean;
}

/** Subgroups are runs of `local_invocation_index`, as on today's GPUs. */
function builtinValues([across, down, deep]: readonly number[]): Readonly<Record<string, readonly string[]>> {
  const local = [`index % ${across}`, `(index / ${across} | 0) % ${down}`, `index / ${across * down} | 0`];
  const global = [across, down, deep].map((size, axis) => `(group[${axis}] * ${size} + (${local[axis]}))`);
  return {
    local_invocation_index: ['index'],
    local_invocation_id: local,
    global_invocation_id: global,
    global_invocation_index: [
      `${global[0]} + groups[0] * ${across} * (${global[1]} + groups[1] * ${down} * ${global[2]})`,
    ],
    workgroup_id: ['group[0]', 'group[1]', 'group[2]'],
    workgroup_index: ['group[0] + groups[0] * (group[1] + groups[1] * group[2])'],
    num_workgroups: ['groups[0]', 'groups[1]', 'groups[2]'],
    subgroup_size: ['watch.subgroupSize'],
    subgroup_invocation_id: ['index % watch.subgroupSize'],
    subgroup_id: ['index / watch.subgroupSize | 0'],
    num_subgroups: [`Math.ceil(${across * down * deep} / watch.subgroupSize)`],
  };
}

function builtinsOf(fn: FnElem, { context }: CompiledUnit): string[] {
  const namesIn = ({ attributes = [] }: { attributes?: AttributeElem[] }): string[] =>
    attributes.flatMap(({ attribute }) => (attribute.kind === '@builtin' ? attribute.param.name : []));
  return fn.params.flatMap((param) => {
    const type = typeOfDecl(param.name.decl.ident, context);
    return type.kind === 'struct' ? (type.structElem?.members ?? []).flatMap(namesIn) : namesIn(param);
  });
}

export function compileEntry(unit: CompiledUnit, entryPoint: string | undefined): Entry {
  const fn = unit.declarations
    .filter((each) => each.kind === 'fn')
    .find(
      ({ name, attributes }) =>
        argumentsOf('compute', attributes) && [name.ident.originalName, undefined].includes(entryPoint),
    );
  if (fn === undefined) throw new NotCovered('a shader with no such compute entry point');
  if (argumentsOf('subgroup_size', fn.attributes)) throw new NotCovered('the attribute @subgroup_size');
  const body = new Body(unit, fn);
  const given = (argumentsOf('workgroup_size', fn.attributes) ?? []).map((each) =>
    Number(valueFor(body, each).parts[0]),
  );
  const size = [...given, 1, 1].slice(0, 3);
  if (size.some(Number.isNaN)) throw new NotCovered('this @workgroup_size');
  const [builtins, values] = [builtinsOf(fn, unit), builtinValues(size)];
  const args = builtins.flatMap((name) => {
    if (!Object.hasOwn(values, name)) throw new NotCovered(`@builtin(${name})`);
    return values[name];
  });
  const { name, waits, usesSubgroups } = unit.callee(fn, []);
  body.emit(`const own = ${unit.privateNumbers > 0 ? `Array(${unit.privateNumbers}).fill(0)` : 'START'};`);
  for (const { declaration, place } of unit.privates) {
    if (declaration.init) store(body, place, valueFor(body, declaration.init, kindOf(place)), declaration);
  }
  body.emit(`return ${name}(${['own', 'START', ...args]});`);
  const readsSubgroups = builtins.some((builtin) => builtin.includes('subgroup'));
  return { code: body.lines.join('\n'), size, waits, usesSubgroups: usesSubgroups || readsSubgroups };
}
