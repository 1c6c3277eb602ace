// What a shader declares for its host: variables, overrides and entry points.
import {
  type AbstractElem,
  type DeclIdent,
  type GlobalVarElem,
  refDecl,
  type Type,
  type TypeContext,
  typeOfDecl,
  visitAst,
} from 'wesl/core';
import { Layout } from '../../checker/wgsl/layout.ts';
import { argumentsOf, numberIn, parseShader } from '../../checker/wgsl/parse.ts';

/** A uniform or storage buffer. */
export interface Variable {
  readonly name: string;
  readonly group: number;
  readonly binding: number;
  readonly type: Type;
  readonly isUniform: boolean;
  readonly isWritable: boolean;
  /** It has no array whose length its buffer sets. */
  readonly isFixedSize: boolean;
  readonly minBytes: number;
}

export interface Override {
  readonly name: string;
  /** What a pipeline calls it: its `@id`, or else its name. */
  readonly key: string;
  readonly hasDefault: boolean;
}

export interface EntryPoint {
  readonly name: string;
  /** The names of the module's declarations that it reaches. */
  readonly uses: ReadonlySet<string>;
}

export interface Reflection {
  readonly variables: readonly Variable[];
  readonly overrides: readonly Override[];
  readonly entryPoints: readonly EntryPoint[];
  /** What its `enable` directives list. */
  readonly extensions: readonly string[];
  readonly layout: Layout;
}

function usesOf(entry: AbstractElem, { bindings }: TypeContext): Set<string> {
  const reached = new Set<DeclIdent>();
  const visit = (element: AbstractElem): void => {
    const ident = element.kind === 'ref' ? element.ident : element.kind === 'type' ? element.name : undefined;
    const declared = ident && refDecl(ident, bindings);
    if (declared?.isGlobal) reached.add(declared);
  };
  visitAst(entry, visit);
  for (const { declElem } of reached) if (declElem !== undefined) visitAst(declElem, visit);
  return new Set([...reached].map(({ originalName }) => originalName));
}

function isFixedSize(type: Type): boolean {
  if (type.kind === 'struct') return type.members.every((member) => isFixedSize(member.type));
  return type.kind !== 'array' || type.count !== undefined;
}

function variableOf(
  { name, template = [], attributes }: GlobalVarElem,
  context: TypeContext,
  layout: Layout,
): Variable[] {
  const [space, access] = template.map((word) => word.name);
  const [group, binding] = ['group', 'binding'].map((attribute) => numberIn(attribute, attributes, context));
  if (group === undefined || binding === undefined || space === undefined) return [];
  const { ident } = name.decl;
  const type = typeOfDecl(ident, context);
  const kind = { isUniform: space === 'uniform', isWritable: access === 'read_write', isFixedSize: isFixedSize(type) };
  return [{ name: ident.originalName, group, binding, type, ...kind, minBytes: layout.sizeOf(type) }];
}

export function reflect(code: string): Reflection {
  const { declarations, overrides, context } = parseShader(code);
  const layout = new Layout(context);
  return {
    variables: declarations.flatMap((each) => (each.kind === 'gvar' ? variableOf(each, context, layout) : [])),
    overrides: overrides.map(({ name: { decl }, attributes, init }) => {
      const name = decl.ident.originalName;
      return { name, key: String(numberIn('id', attributes, context) ?? name), hasDefault: init !== undefined };
    }),
    entryPoints: declarations.flatMap((each) =>
      each.kind === 'fn' && argumentsOf('compute', each.attributes)
        ? { name: each.name.ident.originalName, uses: usesOf(each, context) }
        : [],
    ),
    extensions: declarations.flatMap((each) =>
      each.kind === 'directive' && each.directive.kind === 'enable'
        ? each.directive.extensions.map(({ name }) => name)
        : [],
    ),
    layout,
  };
}
