/** Walks `wesl`'s syntax tree, and mends how it groups operators and scopes names. */
import {
  type AbstractElem,
  type BinaryOperator,
  childScope,
  type ExpressionElem,
  type Scope,
  type ScopeItem,
} from 'wesl/core';

/** Names lead out of the tree, to scopes and declarations. They have no place in the source. */
function isNode(value: unknown): value is AbstractElem {
  return typeof value === 'object' && value !== null && ('start' in value || 'params' in value);
}

export function childrenOf(node: AbstractElem): AbstractElem[] {
  return Object.values(node).flat().filter(isNode);
}

/** The loosest first. WGSL asks for parentheses wherever another order would matter. */
const LEVELS = ['|| &&', '| ^ &', '== != < <= > >=', '<< >>', '+ -', '* / %'].map((signs) => signs.split(' '));

const levelOf = ({ value }: BinaryOperator): number => LEVELS.findIndex((signs) => signs.includes(value));

/**
 * `wesl` reads `a && b % 2 == 0` as `(a && b % 2) == 0`: an operator can come to stand above a looser one on its left.
 * Turning such a pair round, until there is none, gives WGSL's grouping.
 */
function turned(node: ExpressionElem): ExpressionElem {
  if (node.kind !== 'binary-expression') return node;
  const { left } = node;
  if (left.kind !== 'binary-expression' || levelOf(left.operator) >= levelOf(node.operator)) return node;
  return { ...left, right: turned({ ...node, left: left.right, start: left.right.start }), end: node.end };
}

export function regroup(node: AbstractElem): void {
  for (const child of childrenOf(node)) regroup(child);
  if (node.kind === 'binary-expression') Object.assign(node, turned(node));
}

/** Of its first reference. A type has a scope of its own. */
function startOf(item: ScopeItem): number {
  if (childScope(item)) return item.contents.length > 0 ? startOf(item.contents[0]) : Infinity;
  return item.kind === 'ref' ? item.refIdentElem.start : Infinity;
}

/** In `let max = max(a, b);` the new name starts after the semicolon, but `wesl` lists it before what the line refers to. */
export function declareLate({ contents }: Scope): void {
  for (let index = 0; index < contents.length; index++) {
    const [item, next] = [contents[index], contents.at(index + 1)];
    if (childScope(item)) declareLate(item);
    const end = item.kind === 'decl' && !item.isGlobal ? (item.declElem?.end ?? 0) : 0;
    if (next && startOf(next) < end) contents.splice(index, 2, next, item);
  }
}
