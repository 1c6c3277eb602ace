/**
 * The JavaScript of one function, as it is written. A WGSL value is a list of numbers, each a variable or a literal, so
 * vectors and structs allocate nothing. A bool is 0 or 1.
 */
import type { DeclIdent, FnElem, Type } from 'wesl/core';
import type { Site } from '../run/site.ts';
import type { Layout } from './layout.ts';
import { argumentsOf, type ParsedShader } from './parse.ts';

/** A node of the syntax tree, for its line. */
export interface Source {
  readonly start: number;
}

export interface Value {
  readonly type: Type;
  readonly parts: readonly string[];
}

/** What a reference or a pointer stands for. */
export type Place = {
  readonly type: Type;
  readonly name: string;
  /** Of a component: the vector that it is in. */
  readonly vector?: Place;
} & (
  | /** In JavaScript variables. Only a `var` may be stored to. */ {
      readonly kind: 'value' | 'var';
      readonly parts: readonly string[];
    }
  | /** In an array of numbers. */ { readonly kind: 'array'; readonly root: string; readonly at: string }
  | /** In a `Memory`, at an offset in bytes. */ { readonly kind: 'memory'; readonly root: string; readonly at: string }
);

export interface Callee {
  readonly name: string;
  readonly waits: boolean;
  readonly usesSubgroups: boolean;
}

/** What all functions of a shader share. */
export interface Unit extends ParsedShader {
  readonly layout: Layout;
  readonly sites: Site[];
  global(declaration: DeclIdent): Place;
  /** Compiles a function once for each set of variables that its pointers lead to. */
  callee(fn: FnElem, pointers: readonly Place[]): Callee;
  /** The name of a table that is built once. */
  table(literal: string): string;
}

interface Loop {
  readonly site: number;
  readonly line: number;
  /** The variable that counts its rounds. */
  readonly round: string;
}

export class Body {
  readonly unit: Unit;
  readonly lines: string[] = [];
  readonly locals = new Map<DeclIdent, Place>();
  readonly loops: Loop[] = [];
  /** It has a barrier or a subgroup function, and so becomes a generator. */
  waits = false;
  usesSubgroups = false;
  private readonly fn: FnElem;
  private names = 0;

  constructor(unit: Unit, fn: FnElem) {
    this.unit = unit;
    this.fn = fn;
  }

  emit(line: string): void {
    this.lines.push(line);
  }

  name(): string {
    return `v${this.names++}`;
  }

  /** A new variable. It is a `var`, since a `continuing` block sees the names of its loop's body. */
  hold(expression: string): string {
    const name = this.name();
    this.emit(`var ${name} = ${expression};`);
    return name;
  }

  /** Sites are numbered in the order in which they run. */
  site({ start }: Source, more: Partial<Site> = {}): number {
    const { unit, fn } = this;
    const [within, loops] = [fn.name.ident.originalName, this.loops.map(({ line }) => line)];
    const isInEntry = argumentsOf('compute', fn.attributes) !== undefined;
    return unit.sites.push({ ...unit.lineAt(start), within, isInEntry, loops, ...more }) - 1;
  }

  /** How an invocation has come to this site: see `SubgroupCall.path`. */
  pathTo(site: number): string {
    this.usesSubgroups = true;
    return `[...path, ${[...this.loops.flatMap((loop) => [loop.site, loop.round]), site]}]`;
  }
}
