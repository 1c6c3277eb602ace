/** Walks `wesl`'s syntax tree, and mends how it groups operators and scopes names. */
import type { AbstractElem, BinaryOperator, ExpressionElem, Scope, ScopeItem } from 'wesl/core';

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

function isUsedBefore(item: ScopeItem | undefined, end: number): boolean {
  if (item === undefined || item.kind === 'decl') return false;
  return item.kind === 'ref' ? item.refIdentElem.start < end : isUsedBefore(item.contents[0], end);
}

/** `wesl` binds both names of `let sign = sign(x)` to the new one. In WGSL a local name counts only after its declaration. */
export function declareLate({ contents }: Scope): void {
  for (const item of [...contents]) {
    if ('contents' in item) declareLate(item);
    if (item.kind !== 'decl' || item.isGlobal || item.declElem === undefined) continue;
    for (let at = contents.indexOf(item); isUsedBefore(contents[at + 1], item.declElem.end); at++)
      contents.splice(at, 2, contents[at + 1], item);
  }
}
