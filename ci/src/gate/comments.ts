/** Carries people's comments from one text of the expectations to the next, each beside or above the same part. */
import { keyOf } from '@opdiff/reports/overview';
import { getNodeValue, type Node, parseTree, visit } from 'jsonc-parser';

/** A part of the file, by names that outlast sorting, and which of its ends. */
interface Anchor {
  readonly path: readonly unknown[];
  readonly edge: 'start' | 'end';
}

export interface Comment {
  readonly text: string;
  /** None for a comment below everything. */
  readonly anchor?: Anchor;
  /** It follows its anchor on the same line, and does not stand above it. */
  readonly isBeside: boolean;
}

/** Names the entry at this place in `failures`. */
type EntryName = (index: number) => unknown;

function itemName(list: readonly unknown[], item: Node, index: number, entryName: EntryName): unknown {
  const value = getNodeValue(item);
  if (list.at(-1) === 'coverage') return [value.backend, value.level];
  return list.at(-1) === 'failures' ? entryName(index) : value;
}

/** Both ends of each key and list item, in the order of the text. */
function anchorsIn(node: Node, path: readonly unknown[], entryName: EntryName): (Anchor & { offset: number })[] {
  const value = node.type === 'property' ? node.children?.[1] : node;
  const inner = (value?.children ?? []).flatMap((child, index) => {
    const name = child.type === 'property' ? child.children?.[0].value : itemName(path, child, index, entryName);
    return anchorsIn(child, [...path, name], entryName);
  });
  return [
    { path, edge: 'start', offset: node.offset },
    ...inner,
    { path, edge: 'end', offset: node.offset + node.length - 1 },
  ];
}

function anchorsOf(text: string, entryName: EntryName): (Anchor & { offset: number })[] {
  return anchorsIn(parseTree(text, [], { allowTrailingComma: true }) as Node, [], entryName);
}

/** Entries are named by their place in this text. */
export function commentsOf(text: string): Comment[] {
  const anchors = anchorsOf(text, (index) => index);
  const comments: Comment[] = [];
  visit(text, {
    onComment(offset, length) {
      const previous = anchors.findLast((anchor) => anchor.offset < offset);
      const isBeside = previous !== undefined && !text.slice(previous.offset, offset).includes('\n');
      const found = isBeside ? previous : anchors.find((anchor) => anchor.offset > offset);
      const indent = /^[ \t]*/.exec(text.slice(text.lastIndexOf('\n', offset) + 1))?.[0];
      const own = text
        .slice(offset, offset + length)
        .trimEnd()
        .replaceAll(`\n${indent}`, '\n');
      comments.push({ text: own, anchor: found && { path: found.path, edge: found.edge }, isBeside });
    },
  });
  return comments;
}

/** A comment whose part is gone moves above what held that part. Those of an entry that is gone go with it. */
export function withComments(text: string, comments: readonly Comment[], entryName: EntryName): string {
  const offsets = new Map(
    anchorsOf(text, entryName)
      .reverse()
      .map(({ path, edge, offset }) => [keyOf(path, edge), offset]),
  );
  const lines = text.split('\n').map((code) => ({ above: [] as string[], code, beside: '' }));
  for (const { text: comment, anchor, isBeside } of comments) {
    const { path = [], edge } = anchor ?? {};
    if (path[0] === 'failures' && path.length > 1 && !offsets.has(keyOf(path.slice(0, 2), 'start'))) continue;
    const own = anchor ? offsets.get(keyOf(path, edge)) : text.length;
    const holders = path.map((_, length) => offsets.get(keyOf(path.slice(0, length), 'start')));
    const offset = own ?? holders.findLast((each) => each !== undefined);
    const line = lines[text.slice(0, offset).split('\n').length - 1];
    const isInside = own !== undefined && !isBeside && /^\s*[\]}]/.test(line.code);
    const indent = `${/^ */.exec(line.code)?.[0]}${isInside ? '  ' : ''}`;
    const indented = comment.replaceAll('\n', `\n${indent}`);
    // Nothing can follow a line comment.
    if (own !== undefined && isBeside && !line.beside.includes('//')) line.beside += ` ${indented}`;
    else line.above.push(indent + indented);
  }
  return lines.flatMap(({ above, code, beside }) => [...above, code + beside]).join('\n');
}
