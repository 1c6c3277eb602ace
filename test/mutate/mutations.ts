import ts from 'typescript';

/** One small change to a source file. */
export interface Mutation {
  readonly start: number;
  readonly end: number;
  readonly replacement: string;
  /** `before → after`, with the expression around it. It stays the same when lines move. */
  readonly label: string;
}

const OPERATORS: Readonly<Record<string, readonly string[]>> = {
  '+': ['-'],
  '-': ['+'],
  '*': ['/'],
  '/': ['*'],
  '%': ['*'],
  '<': ['<='],
  '<=': ['<'],
  '>': ['>='],
  '>=': ['>'],
  '===': ['!=='],
  '!==': ['==='],
  '&&': ['||'],
  '||': ['&&'],
  '&': ['|'],
  '|': ['&'],
  '<<': ['>>'],
  '>>': ['<<'],
  '>>>': ['<<'],
  '+=': ['-=', '='],
  '-=': ['+='],
  '*=': ['/='],
  '/=': ['*='],
};
const FUNCTIONS: Readonly<Record<string, string>> = {
  'Math.max': 'Math.min',
  'Math.min': 'Math.max',
  'Math.floor': 'Math.ceil',
  'Math.sin': 'Math.cos',
  'Math.cos': 'Math.sin',
};

function parse(text: string): ts.SourceFile {
  return ts.createSourceFile('kernel.ts', text, ts.ScriptTarget.Latest, true);
}

function nodesOf(root: ts.Node): ts.Node[] {
  const nodes = [root];
  for (const node of nodes) if (!ts.isTypeNode(node)) node.forEachChild((child) => void nodes.push(child));
  return nodes;
}

/** Each node that stands in for another, with the text that it takes. */
function replacementsIn(node: ts.Node): [ts.Node, string][] {
  if (ts.isBinaryExpression(node)) {
    return (OPERATORS[node.operatorToken.getText()] ?? []).map((operator) => [node.operatorToken, operator]);
  }
  if (ts.isNumericLiteral(node)) return [[node, String(Number(node.text) + 1)]];
  if (ts.isPrefixUnaryExpression(node) && node.operator === ts.SyntaxKind.MinusToken)
    return [[node, node.operand.getText()]];
  if (ts.isElementAccessExpression(node))
    return [[node.argumentExpression, `${node.argumentExpression.getText()} + 1`]];
  if (ts.isPropertyAccessExpression(node) && node.getText() in FUNCTIONS) return [[node, FUNCTIONS[node.getText()]]];
  return [];
}

/** Operators swapped, bounds and indices off by one, constants raised by one, signs dropped. */
export function mutationsOf(text: string): Mutation[] {
  const seen = new Map<string, number>();
  const mutations = nodesOf(parse(text)).flatMap((node) =>
    replacementsIn(node).map(([target, replacement]) => {
      const [start, end] = [target.getStart(), target.getEnd()];
      const around = target === node ? node.parent : node;
      const changed = text.slice(around.getStart(), start) + replacement + text.slice(end, around.getEnd());
      return { start, end, replacement, label: `${around.getText()} → ${changed}`.replace(/\s+/g, ' ') };
    }),
  );
  return mutations
    .sort((a, b) => a.start - b.start)
    .map((mutation) => {
      const count = (seen.get(mutation.label) ?? 0) + 1;
      seen.set(mutation.label, count);
      return count === 1 ? mutation : { ...mutation, label: `${mutation.label} (${count})` };
    });
}

export function applyMutation(text: string, { start, end, replacement }: Mutation): string {
  return text.slice(0, start) + replacement + text.slice(end);
}

/** Calls `$step()` in every loop's condition, so that a mutant that never ends can be stopped. */
export function countLoopSteps(text: string): string {
  const conditions = nodesOf(parse(text)).flatMap((node) => {
    if (ts.isForStatement(node)) return node.condition ?? [];
    return ts.isWhileStatement(node) || ts.isDoStatement(node) ? node.expression : [];
  });
  const lastFirst = conditions.map((condition) => condition.getStart()).sort((a, b) => b - a);
  return lastFirst.reduce((edited, start) => `${edited.slice(0, start)}$step(), ${edited.slice(start)}`, text);
}
