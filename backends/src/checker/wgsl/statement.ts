/** Compiles the statements of one function. */
import {
  type AbstractElem,
  type AssignElem,
  type DeclIdent,
  type ExpressionElem,
  evalConstExpr,
  type FnElem,
  type ForElem,
  type LetElem,
  type LoopElem,
  refDecl,
  resolveTypeRef,
  type ScalarKind,
  type Statement,
  type SwitchElem,
  type TypeContext,
  typeOfDecl,
  typeOfExpr,
  type VarElem,
  type WhileElem,
} from 'wesl/core';
import { NotCovered } from '../run/watch.ts';
import type { Body, Place } from './body.ts';
import { callValue, componentOf, referenceOf, valueFor } from './expression.ts';
import { binary, kindOf } from './operators.ts';
import { countOf, load, placeOf, store } from './places.ts';
import { childrenOf } from './tree.ts';
import { scalarIn } from './types.ts';

/** A larger `var` is kept in an array. */
const MAX_NUMBERS_IN_VARIABLES = 16;

/** The variables whose address is taken, or whose index is computed: they need an array. */
function addressedIn(
  node: AbstractElem,
  context: TypeContext,
  found = new Set<DeclIdent | undefined>(),
): Set<DeclIdent | undefined> {
  const isIndexed = node.kind === 'component-expression' && evalConstExpr(node.access, context) === null;
  if (isIndexed || (node.kind === 'unary-expression' && node.operator.value === '&')) {
    let root = node as ExpressionElem;
    while ('base' in root || 'expression' in root) root = 'base' in root ? root.base : root.expression;
    if (root.kind === 'ref') found.add(refDecl(root.ident, context.bindings));
  }
  for (const child of childrenOf(node)) addressedIn(child, context, found);
  return found;
}

export class Statements {
  private readonly body: Body;
  private readonly addressed: ReadonlySet<DeclIdent | undefined>;
  private readonly returned: ScalarKind | undefined;
  /** The labels that `break` and `continue` leave, the innermost last. */
  private readonly breaks: string[] = [];
  private readonly continues: string[] = [];

  constructor(body: Body, fn: FnElem) {
    const { context } = body.unit;
    this.body = body;
    this.addressed = addressedIn(fn, context);
    this.returned = fn.returnType && scalarIn(resolveTypeRef(fn.returnType, context));
  }

  compile(statement: Statement | undefined): void {
    const { body } = this;
    switch (statement?.kind) {
      case 'block':
        for (const each of statement.body) this.compile(each);
        break;
      case 'let':
      case 'var':
        this.declare(statement);
        break;
      case 'assign':
        this.assign(statement);
        break;
      case 'increment':
      case 'decrement': {
        const place = referenceOf(body, statement.target);
        const [before, one] = [load(body, place, statement), { type: place.type, parts: ['1'] }];
        store(body, place, binary(body, statement.kind === 'increment' ? '+' : '-', before, one), statement);
        break;
      }
      case 'call':
        callValue(body, statement.call);
        break;
      case 'if':
        body.emit(`if (${this.truthOf(statement.condition)}) {`);
        this.compile(statement.body);
        body.emit('} else {');
        this.compile(statement.else);
        body.emit('}');
        break;
      case 'for':
      case 'while':
      case 'loop':
        this.loop(statement);
        break;
      case 'switch':
        this.choose(statement);
        break;
      case 'break':
        body.emit(`if (${statement.condition ? this.truthOf(statement.condition) : 1}) break ${this.breaks.at(-1)};`);
        break;
      case 'continue':
        body.emit(`break ${this.continues.at(-1)};`);
        break;
      case 'return':
        this.leave(statement.value);
        break;
      case 'discard':
        throw new NotCovered('discard');
    }
  }

  private truthOf(condition: ExpressionElem): string {
    return valueFor(this.body, condition).parts[0];
  }

  private declare({ kind, name, init }: LetElem | VarElem): void {
    const { body } = this;
    const { ident } = name.decl;
    const declared = typeOfDecl(ident, body.unit.context);
    if (declared.kind === 'ptr' && init) {
      body.locals.set(ident, referenceOf(body, init));
      return;
    }
    const value = init && valueFor(body, init, scalarIn(declared));
    const type = value?.type ?? declared;
    const named = { type, name: ident.originalName };
    if (kind === 'var' && (this.addressed.has(ident) || countOf(type) > MAX_NUMBERS_IN_VARIABLES)) {
      const root = body.hold(value ? `[${value.parts}]` : `Array(${countOf(type)}).fill(0)`);
      body.locals.set(ident, { ...named, kind: 'array', root, at: '0' });
      return;
    }
    const parts = (value?.parts ?? Array<string>(countOf(type)).fill('0')).map((part) => body.hold(part));
    body.locals.set(ident, kind === 'var' ? { ...named, kind, parts } : placeOf({ type, parts }, named.name));
  }

  private assign(statement: AssignElem): void {
    const { body } = this;
    const { lhs, op, rhs } = statement;
    if (lhs.kind === 'phony') {
      // `_ = buffer` only keeps a binding in the layout, so nothing is loaded.
      referenceOf(body, rhs);
      return;
    }
    if (lhs.kind === 'component-member-expression' && lhs.access.name.length > 1) {
      const base = typeOfExpr(lhs.base, body.unit.context);
      if ((base.kind === 'ptr' ? base.elem : base).kind === 'vector') {
        this.assignSwizzle(referenceOf(body, lhs.base), [...lhs.access.name].map(componentOf), statement);
        return;
      }
    }
    const place = referenceOf(body, lhs);
    const before = op.value === '=' ? undefined : load(body, place, statement);
    const value = valueFor(body, rhs, kindOf(place));
    store(body, place, before ? binary(body, op.value.slice(0, -1), before, value) : value, statement);
  }

  /** It reads and writes the whole vector. */
  private assignSwizzle(place: Place, components: readonly number[], statement: AssignElem): void {
    const { body } = this;
    const { op, rhs } = statement;
    const given = valueFor(body, rhs, kindOf(place));
    const { type, parts: old } = load(body, place, statement);
    const before = { type, parts: components.map((index) => old[index]) };
    const { parts } = op.value === '=' ? given : binary(body, op.value.slice(0, -1), before, given);
    store(body, place, { type, parts: old.map((part, index) => parts[components.indexOf(index)] ?? part) }, statement);
  }

  private loop(loop: ForElem | WhileElem | LoopElem): void {
    const { body } = this;
    if (loop.kind === 'for') this.compile(loop.init);
    const [whole, once, round] = [body.name(), body.name(), body.hold('0')];
    const site = body.site(loop, { mustPass: true });
    body.loops.push({ site, round, line: body.unit.sites[site].line });
    this.breaks.push(whole);
    body.emit(`${whole}: for (;; ${round}++) {`);
    if (loop.kind !== 'loop' && loop.condition) body.emit(`if (!${this.truthOf(loop.condition)}) break;`);
    body.emit(`if (++watch.steps > watch.maxSteps) watch.stop(); if (${round} === 1) passed[${site}] = 1;`);
    this.continues.push(once);
    body.emit(`${once}: {`);
    const statements = loop.body.body;
    for (const statement of statements) if (statement.kind !== 'continuing') this.compile(statement);
    body.emit('}');
    this.continues.pop();
    if (loop.kind === 'for') this.compile(loop.update);
    if (loop.kind === 'loop' && loop.continuing) {
      const { body: block, breakIf } = loop.continuing;
      this.compile(block);
      if (breakIf) body.emit(`if (${this.truthOf(breakIf)}) break;`);
    }
    body.emit('}');
    this.breaks.pop();
    body.loops.pop();
  }

  private choose({ selector, clauses }: SwitchElem): void {
    const { body } = this;
    const [label, chosen] = [body.name(), valueFor(body, selector)];
    const labelOf = (each: ExpressionElem | 'default'): string =>
      each === 'default' ? 'default:' : `case ${valueFor(body, each, kindOf(chosen)).parts[0]}:`;
    const labels = clauses.map(({ selectors }) => selectors.map(labelOf).join(' '));
    this.breaks.push(label);
    body.emit(`${label}: switch (${chosen.parts[0]}) {`);
    for (const [index, clause] of clauses.entries()) {
      body.emit(labels[index]);
      this.compile(clause.body);
      body.emit('break;');
    }
    body.emit('}');
    this.breaks.pop();
  }

  /** Several numbers go back through one shared array, which the caller reads at once. */
  private leave(value: ExpressionElem | undefined): void {
    const parts = value ? valueFor(this.body, value, this.returned).parts : [];
    if (parts.length > 1) for (const [index, part] of parts.entries()) this.body.emit(`results[${index}] = ${part};`);
    this.body.emit(`return ${parts.length === 1 ? parts[0] : ''};`);
  }
}
