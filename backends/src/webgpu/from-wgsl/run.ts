// One call of a kernel that `wgsl()` made. This file and wesl load on the first such call.
import { UsageError } from '@opdiff/harness/errors';
import { isRecord } from '@opdiff/harness/file-text';
import { cached, mapRecord } from '@opdiff/harness/helpers';
import { nearestName } from '@opdiff/harness/suggest';
import { type Fields, listOf, mustBe, OBJECT } from '@opdiff/harness/validate';
import { bindVariables, type Content, operandsAsBound, unbound } from './bind.ts';
import { BufferPool } from './buffer-pool.ts';
import type { ShaderOperands, ShaderOptions } from './options.ts';
import { packUniforms } from './pack.ts';
import { type EntryPoint, type Reflection, reflect, type Variable } from './reflect.ts';
import { dispatch } from './restride.ts';
import { checkNames, paramOr, placeOf, type ShaderCall, unmatched } from './shader-call.ts';
import { Staged } from './staged.ts';

interface Compiled extends Reflection {
  readonly module: GPUShaderModule;
  /** By entry point and constants. */
  readonly pipelines: Map<string, GPUComputePipeline>;
}

interface Launch {
  readonly entry: EntryPoint;
  readonly workgroups: readonly number[];
}

const FEATURES_BY_EXTENSION: Readonly<Record<string, string>> = { f16: 'shader-f16', subgroups: 'subgroups' };
const COUNT = mustBe('a whole number of workgroups', (count) => Number.isInteger(count) && Number(count) >= 0);
const COUNTS = listOf(COUNT, 'a list of one to three numbers');
const CONSTANT = mustBe(
  'a finite number or a boolean',
  (value) => typeof value === 'boolean' || Number.isFinite(value),
);

/** By device and code. */
const shaders = new WeakMap<GPUDevice, Map<string, Compiled>>();
const pools = new WeakMap<GPUDevice, BufferPool>();

function compile(code: string, label: string, { context: { device }, owner }: ShaderCall): Compiled {
  const byCode = cached(shaders, device, () => new Map());
  return cached(byCode, code, () => {
    let reflection: Reflection;
    try {
      reflection = reflect(code);
    } catch (error) {
      // The device's own message then joins this one.
      device.createShaderModule({ label, code });
      throw error;
    }
    const needed = reflection.extensions.flatMap((extension) => FEATURES_BY_EXTENSION[extension] ?? []);
    const lacking = needed.find((feature) => !device.features.has(feature));
    if (lacking)
      throw new UsageError(`${owner} needs an adapter with ${lacking}: give the backend features: ['${lacking}']`);
    return { ...reflection, module: device.createShaderModule({ label, code }), pipelines: new Map() };
  });
}

/** The entry points that `dispatch` or `entryPoint` names, with their workgroups as they were given. */
function entriesOf(
  shader: Compiled,
  given: unknown,
  chosen: string | undefined,
  call: ShaderCall,
): [EntryPoint, unknown][] {
  const names = shader.entryPoints.map(({ name }) => name);
  const isTable = isRecord(given);
  if (names.length === 0) throw new UsageError(`the shader of ${call.owner} has no @compute function`);
  if (!isTable && chosen === undefined && names.length > 1) {
    throw new UsageError(`${call.owner} needs an entryPoint, since the shader has several: ${names.join(', ')}`);
  }
  const table = Object.entries(isTable ? given : { [chosen ?? names[0]]: given });
  if (table.length === 0) throw placeOf(call, 'dispatch').error('names no entry point');
  return table.map(([name, workgroups]) => {
    if (!names.includes(name)) throw placeOf(call, isTable ? 'dispatch' : '').unknown('entry point', name, names);
    return [shader.entryPoints[names.indexOf(name)], workgroups];
  });
}

function workgroupsOf(given: unknown, call: ShaderCall): number[] {
  const place = placeOf(call, 'dispatch');
  (Array.isArray(given) ? COUNTS : COUNT)(given, place);
  const counts = [given].flat() as number[];
  if (counts.length > 3) throw place.error(`must be a list of one to three numbers, not ${counts.length}`);
  const limit = call.context.device.limits.maxComputeWorkgroupsPerDimension;
  if (counts.every((count) => count <= limit)) return counts;
  // The case fails, as the same dispatch would in the user's own program.
  throw new Error(
    `dispatch gave more workgroups along one axis than the device's ${limit}. ` +
      'Spread them over two axes, or refuse such sizes in supports()',
  );
}

function constantsOf(
  { overrides }: Compiled,
  entry: EntryPoint,
  given: Fields,
  call: ShaderCall,
): Record<string, number> {
  const { params } = call;
  checkNames(
    call,
    placeOf(call, 'constants'),
    'override',
    given,
    overrides.map(({ name }) => name),
  );
  const values = overrides.flatMap(({ name, key, hasDefault }) => {
    const place = placeOf(call, 'constants').at(name);
    const value = paramOr(given[name] ?? (Object.hasOwn(params, name) ? name : undefined), call, place);
    if (value === undefined && (hasDefault || !entry.uses.has(name))) return [];
    if (value === undefined) {
      const nearest = nearestName(name, Object.keys(params));
      throw unmatched(call, `the override "${name}"`, 'param', nearest, 'Give it a value in constants.');
    }
    CONSTANT(value, place);
    return [[key, Number(value)]];
  });
  return Object.fromEntries(values);
}

function launch(
  shader: Compiled,
  { entry, workgroups }: Launch,
  resources: ReadonlyMap<Variable, GPUBufferBinding>,
  given: Fields,
  call: ShaderCall,
): void {
  const { device, encoder } = call.context;
  const constants = constantsOf(shader, entry, given, call);
  const pipeline = cached(shader.pipelines, JSON.stringify([entry.name, constants]), () =>
    device.createComputePipeline({
      layout: 'auto',
      compute: { module: shader.module, entryPoint: entry.name, constants },
    }),
  );
  // An automatic layout has only the variables that the entry point uses.
  const entries = new Map<number, GPUBindGroupEntry[]>();
  for (const [{ name, group, binding }, resource] of resources) {
    if (entry.uses.has(name)) cached(entries, group, () => []).push({ binding, resource });
  }
  const groups = [...entries].map(([group, entries]): [number, GPUBindGroup] => [
    group,
    device.createBindGroup({ layout: pipeline.getBindGroupLayout(group), entries }),
  ]);
  dispatch(encoder, pipeline, new Map(groups), workgroups);
}

function evaluated(given: unknown, { params }: ShaderCall, operands?: ShaderOperands): unknown {
  return typeof given === 'function' ? given(params, operands) : given;
}

/** An option whose value is an object, where the option and each of its entries may be a function. */
function tableOf(
  options: ShaderOptions,
  option: 'bind' | 'uniforms' | 'constants',
  call: ShaderCall,
  operands?: ShaderOperands,
): Fields {
  const table = evaluated(options[option] ?? {}, call, operands);
  OBJECT(table, placeOf(call, option));
  return mapRecord(table as Fields, (value) => evaluated(value, call, operands));
}

export function runShader(code: string, label: string, options: ShaderOptions, call: ShaderCall): void {
  const { device } = call.context;
  const shader = compile(code, label, call);
  const contents = bindVariables(shader.variables, tableOf(options, 'bind', call), call);
  const operands = operandsAsBound(contents.values(), call);
  const launches = entriesOf(shader, evaluated(options.dispatch, call, operands), options.entryPoint, call).map(
    ([entry, workgroups]): Launch => ({ entry, workgroups: workgroupsOf(workgroups, call) }),
  );
  const isUsed = ({ name }: Variable): boolean => launches.some(({ entry }) => entry.uses.has(name));
  const withFields = shader.variables.filter((variable) => 'uniforms' in (contents.get(variable) ?? {}));
  const packed = packUniforms(shader, withFields, isUsed, tableOf(options, 'uniforms', call, operands), call);

  const pool = cached(pools, device, () => new BufferPool(device));
  pool.beginCall();
  const toCopyBack: Staged[] = [];
  const resourceOf = (variable: Variable, content: Content | undefined): GPUBufferBinding => {
    if (content === undefined) throw unbound(variable, call);
    if ('direct' in content) return content.direct;
    if ('data' in content) return pool.upload(content.data, variable.minBytes);
    if ('uniforms' in content) return pool.upload(packed.get(variable) as DataView);
    const staged = new Staged(call, pool, content.staged, variable);
    if (variable.isWritable) toCopyBack.push(staged);
    return staged.binding;
  };
  const resources = new Map(
    shader.variables.filter(isUsed).map((each) => [each, resourceOf(each, contents.get(each))]),
  );
  const constants = tableOf(options, 'constants', call, operands);
  for (const each of launches) launch(shader, each, resources, constants, call);
  for (const staged of toCopyBack) staged.copyBack();
}
