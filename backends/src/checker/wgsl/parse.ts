/** A shader as `wesl` parses and types it. */
import {
  type AbstractElem,
  type AttributeElem,
  bindIdents,
  type ExpressionElem,
  type OverrideElem,
  parseSrcModule,
  RecordResolver,
  type TypeContext,
  typeOfDecl,
} from 'wesl/core';
import { NotCovered } from '../run/watch.ts';
import { constantOf, foldConstants, inDecimal, literalOf } from './constants.ts';
import { declareLate, regroup } from './tree.ts';

export interface ParsedShader {
  readonly declarations: readonly AbstractElem[];
  readonly context: TypeContext;
  /** From 1, with that line's text. */
  lineAt(offset: number): { readonly line: number; readonly text: string };
}

const TEMPLATES = /^(vec[234]|mat[234]x[234]|array|ptr|atomic|var|bitcast|texture_\w+|subgroup_?[mM]atrix\w*)$/;
const NAME_BEFORE_LESS = /(?<![.\p{XID_Continue}])[_\p{XID_Start}]\p{XID_Continue}*(?=\s*<(?!<=))/gu;
const MAX_LINE_QUOTED = 120;

/** `wesl` takes `f(a < b), c > 0` for a template list. Only predeclared names open one, so the others get parentheses. */
function withPlainComparisons(code: string): string {
  return code.replace(NAME_BEFORE_LESS, (name) => (TEMPLATES.test(name) ? name : `(${name})`));
}

/** The arguments of an attribute such as `@binding(1)`. */
export function argumentsOf(name: string, attributes: readonly AttributeElem[] = []): ExpressionElem[] | undefined {
  for (const { attribute } of attributes) {
    if (attribute.kind === '@attribute' && attribute.name === name)
      return (attribute.params ?? []).map(({ expression }) => expression);
  }
  return undefined;
}

export function numberIn(
  name: string,
  attributes: readonly AttributeElem[] | undefined,
  context: TypeContext,
): number | undefined {
  const argument = argumentsOf(name, attributes)?.[0];
  return argument && constantOf(argument, context);
}

/** Makes a `const` of an override, so that it can size an array. */
function settle(override: OverrideElem, constants: Readonly<Record<string, number>>, context: TypeContext): void {
  const { ident } = override.name.decl;
  // This is cached, so the constant keeps the concrete type that an override has.
  const type = typeOfDecl(ident, context);
  const given = constants[numberIn('id', override.attributes, context) ?? ident.originalName];
  const init = given === undefined || type.kind !== 'scalar' ? override.init : literalOf(Number(given), type.scalar);
  if (init !== undefined) Object.assign(override, { kind: 'const', init });
}

/** `constants` are the pipeline's values for overrides. `overrides` also has those that have become constants. */
export function parseShader(
  code: string,
  constants: Readonly<Record<string, number>> = {},
): ParsedShader & { readonly overrides: readonly OverrideElem[] } {
  const src = withPlainComparisons(code);
  const lines = code.split('\n');
  const lineAt: ParsedShader['lineAt'] = (offset) => {
    let line = 1;
    for (let at = src.indexOf('\n'); at >= 0 && at < offset; at = src.indexOf('\n', at + 1)) line++;
    const text = lines[line - 1].trim();
    return { line, text: text.length > MAX_LINE_QUOTED ? `${text.slice(0, MAX_LINE_QUOTED)}…` : text };
  };
  const rootAst = parseSrcModule({ modulePath: 'package::main', debugFilePath: 'shader', src });
  const error = rootAst.diagnostics.find(({ severity }) => severity === 'error');
  if (error !== undefined) {
    const { line, text } = lineAt(error.start);
    throw new NotCovered(`line ${line} \`${text}\` does not parse: ${error.message}`);
  }
  regroup(rootAst.moduleElem);
  inDecimal(rootAst.moduleElem);
  declareLate(rootAst.rootScope);
  const { bindings } = bindIdents({ rootAst, resolver: new RecordResolver({}), accumulateUnbound: true });
  const declarations = rootAst.moduleElem.decls;
  const context = { bindings };
  const overrides = declarations.filter((declaration) => declaration.kind === 'override');
  for (const override of overrides) settle(override, constants, context);
  foldConstants(rootAst.moduleElem, context);
  return { declarations, overrides, context, lineAt };
}
