/** Collects the functions and variables that one entry point reaches. */
import { cached } from '@opdiff/harness/helpers';
import { type DeclIdent, type FnElem, type GlobalVarElem, type Type, typeOfDecl } from 'wesl/core';
import type { Site } from '../run/site.ts';
import { NotCovered } from '../run/watch.ts';
import { Body, type Callee, type Place, type Unit } from './body.ts';
import { Layout } from './layout.ts';
import type { ParsedShader } from './parse.ts';
import { countOf, placeOf } from './places.ts';
import { Statements } from './statement.ts';

export interface Global {
  readonly declaration: GlobalVarElem;
  readonly place: Place;
  readonly space: string;
}

export class CompiledUnit implements Unit {
  readonly declarations: ParsedShader['declarations'];
  readonly context: ParsedShader['context'];
  readonly lineAt: ParsedShader['lineAt'];
  readonly layout: Layout;
  readonly sites: Site[] = [];
  /** The tables and the functions. */
  readonly code: string[] = [];
  readonly privates: Global[] = [];
  /** Each is `memory<index>` in the code. */
  readonly memories: Global[] = [];
  /** Each invocation has one array, `own`, for all private variables. */
  privateNumbers = 0;
  private readonly globals = new Map<DeclIdent, Place>();
  private readonly callees = new Map<string, Callee>();
  private readonly tables = new Map<string, string>();

  constructor({ declarations, context, lineAt }: ParsedShader) {
    this.declarations = declarations;
    this.context = context;
    this.lineAt = lineAt;
    this.layout = new Layout(context);
  }

  global(ident: DeclIdent): Place {
    return cached(this.globals, ident, () => {
      const declaration = ident.declElem;
      const named = { type: typeOfDecl(ident, this.context), name: ident.originalName };
      if (declaration?.kind !== 'gvar') throw new NotCovered(`${named.name}, which has no value`);
      const space = declaration.template?.[0].name ?? 'texture or sampler';
      if (space === 'private') {
        const place: Place = { ...named, kind: 'array', root: 'own', at: String(this.privateNumbers) };
        this.privateNumbers += countOf(named.type);
        this.privates.push({ declaration, place, space });
        return place;
      }
      if (!['workgroup', 'storage', 'uniform'].includes(space)) throw new NotCovered(`the ${space} ${named.name}`);
      if (space === 'workgroup' && named.type.kind === 'array' && named.type.count === undefined)
        throw new NotCovered(`the size of ${named.name}`);
      const place: Place = { ...named, kind: 'memory', root: `memory${this.memories.length}`, at: '0' };
      this.memories.push({ declaration, place, space });
      return place;
    });
  }

  callee(fn: FnElem, pointers: readonly Place[]): Callee {
    const roots = pointers.map((place) => (place.kind === 'memory' ? place.root : place.name));
    return cached(this.callees, `${fn.start} ${roots}`, () => {
      const body = new Body(this, fn);
      const left = [...pointers];
      const params = fn.params.flatMap(({ name: { decl } }) => {
        const type = typeOfDecl(decl.ident, this.context);
        const [place, names] = parameter(body, type, type.kind === 'ptr' ? left.shift() : undefined);
        body.locals.set(decl.ident, place.kind === 'value' ? { ...place, name: decl.ident.originalName } : place);
        return names;
      });
      new Statements(body, fn).compile(fn.body);
      const { waits, usesSubgroups, lines } = body;
      const name = `function${this.code.length}`;
      this.code.push(`function${waits ? '*' : ''} ${name}(${['own', 'path', ...params]}) {\n${lines.join('\n')}\n}`);
      return { name, waits, usesSubgroups };
    });
  }

  table(literal: string): string {
    return cached(this.tables, literal, () => {
      const name = `table${this.code.length}`;
      this.code.push(`const ${name} = ${literal};`);
      return name;
    });
  }
}

/** Its place inside the function, and the JavaScript parameters that carry it. */
function parameter(body: Body, type: Type, pointee: Place | undefined): [Place, string[]] {
  if (pointee === undefined || 'parts' in pointee) {
    const parts = Array.from({ length: countOf(type) }, () => body.name());
    return [placeOf({ type, parts }), parts];
  }
  const [root, at] = [body.name(), body.name()];
  return pointee.kind === 'array' ? [{ ...pointee, root, at }, [root, at]] : [{ ...pointee, at }, [at]];
}
