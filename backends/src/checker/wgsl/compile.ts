/** Turns a compute shader into JavaScript that watches every access. The shader must be valid: nothing here checks it. */
import { Memory } from '../run/memory.ts';
import { COMPONENTWISE, HELPERS, OF_VECTORS, UNPACKING } from '../run/numbers.ts';
import { Progress } from '../run/progress.ts';
import { Shadow } from '../run/shadow.ts';
import { quote } from '../run/site.ts';
import { NotCovered, type Watch } from '../run/watch.ts';
import { type Invocation, runTogether } from '../run/workgroup.ts';
import { compileEntry, type Entry } from './entry.ts';
import { kindsOf } from './layout.ts';
import { numberIn, parseShader } from './parse.ts';
import { CompiledUnit, type Global } from './unit.ts';

export interface Stage {
  readonly entryPoint?: string;
  readonly constants?: Readonly<Record<string, number>>;
}

export interface Binding {
  readonly group: number;
  readonly binding: number;
  readonly name: string;
}

interface Compiled {
  bind(progress: Progress, passed: Uint8Array, memories: readonly Memory[]): void;
  /** Runs the invocation, or if it has to wait, gives it to be run. */
  start(index: number, group: readonly number[], groups: readonly number[]): Invocation;
}

const LIBRARY = { ...HELPERS, COMPONENTWISE, UNPACKING, OF_VECTORS };
/** Offsets are 32-bit integers, of which the negative half stands for "out of bounds". */
const MAX_BINDING_BYTES = 2 ** 28;

/** Nothing of the shader's own text goes into the code: only numbers, and names that the compiler has made. */
function link({ code, memories }: CompiledUnit, entry: Entry): Compiled {
  const names = memories.map((_, index) => `memory${index}`);
  const source = `'use strict';
    const START = [], results = [];
    var ${['run', 'watch', 'passed', ...names]};
    ${code.join('\n')}
    return {
      bind(...bound) { [run, passed, [${names}]] = bound; watch = run.watch; },
      start(index, group, groups) { ${entry.code} },
    };`;
  return new Function(...Object.keys(LIBRARY), source)(...Object.values(LIBRARY));
}

export class ComputeShader {
  /** Those that the entry point uses. */
  readonly bindings: readonly Binding[];
  readonly usesSubgroups: boolean;
  private readonly unit: CompiledUnit;
  private readonly entry: Entry;
  private readonly compiled: Compiled;

  constructor(unit: CompiledUnit, entry: Entry) {
    this.unit = unit;
    this.entry = entry;
    this.compiled = link(unit, entry);
    this.usesSubgroups = entry.usesSubgroups;
    this.bindings = unit.memories
      .filter(({ space }) => space !== 'workgroup')
      .map(({ declaration: { attributes }, place: { name } }) => {
        const [group = 0, binding = 0] = ['group', 'binding'].map((each) => numberIn(each, attributes, unit.context));
        return { group, binding, name };
      });
  }

  /** `bound` has the bytes of each of `bindings`, which change in place. */
  dispatch([across, down = 1, deep = 1]: readonly number[], bound: readonly Uint8Array[], watch: Watch): void {
    const { sites, memories: variables } = this.unit;
    const progress = new Progress(watch, sites, [across, down, deep]);
    const left = [...bound];
    const memories = variables.map((each) =>
      this.memoryOf(each, each.space === 'workgroup' ? undefined : left.shift(), progress),
    );
    const ofWorkgroup = memories.filter((_, index) => variables[index].space === 'workgroup');
    const passed = new Uint8Array(sites.length);
    this.compiled.bind(progress, passed, memories);
    try {
      for (let index = 0; index < across * down * deep; index++) {
        for (const memory of ofWorkgroup) memory.clear();
        this.runWorkgroup(progress.idOfWorkgroup(index), progress);
      }
    } finally {
      for (const [index, site] of sites.entries()) {
        if (site.mustPass) watch.places.set(quote(site), passed[index] === 1 || watch.places.get(quote(site)) === true);
      }
    }
  }

  private runWorkgroup(group: readonly number[], progress: Progress): void {
    const { size, waits } = this.entry;
    const { watch, groups } = progress;
    const count = size[0] * size[1] * size[2];
    watch.steps += count;
    if (watch.steps > watch.maxSteps) watch.stop();
    progress.beginWorkgroup();
    const invocations: Invocation[] = [];
    for (let index = 0; index < count; index++) {
      progress.invocation = index;
      invocations.push(this.compiled.start(index, group, groups));
    }
    if (waits) runTogether(invocations, progress);
  }

  private memoryOf(
    { declaration, place: { name, type }, space }: Global,
    bound: Uint8Array | undefined,
    progress: Progress,
  ): Memory {
    const { layout } = this.unit;
    const bytes = bound ?? new Uint8Array(layout.sizeOf(type));
    if (bytes.length > MAX_BINDING_BYTES) throw new NotCovered(`a binding of over 256 MiB, as ${name} is`);
    if (space !== 'workgroup' && declaration.template?.[1]?.name !== 'read_write') return new Memory(bytes, progress);
    const grain = kindsOf(type.kind === 'array' ? type.elem : type).includes('f16') ? 2 : 4;
    const stride = type.kind === 'array' ? layout.strideOf(type) : undefined;
    const watched = { name, space: space === 'workgroup' ? space : 'storage', grain, stride } as const;
    return new Memory(bytes, progress, new Shadow(watched, bytes.length, progress));
  }
}

export function compileShader(code: string, { entryPoint, constants }: Stage = {}): ComputeShader {
  if (/\bsubgroup_matrix_(left|right|result)\s*</.test(code)) throw new NotCovered('subgroup matrices');
  const unit = new CompiledUnit(parseShader(code, constants));
  return new ComputeShader(unit, compileEntry(unit, entryPoint));
}
