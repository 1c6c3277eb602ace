import { messageOf } from './errors.ts';

const FILE_PROBLEMS: Readonly<Record<string, string>> = {
  ENOENT: 'no such file or folder',
  EACCES: 'permission denied',
  EPERM: 'permission denied',
  EISDIR: 'it is a folder',
  ENOTDIR: 'a part of the path is not a folder',
  EEXIST: 'a part of the path is not a folder',
  EROFS: 'the file system is read-only',
  ENOSPC: 'the disk is full',
  EDQUOT: 'the disk quota is used up',
  EFBIG: 'the file would pass the limit on file size',
  ELOOP: 'its symbolic links form a loop',
  EPIPE: 'its reader has left',
};

/** Why the file system refused, in plain words. */
export function fileProblem(error: unknown): string {
  return FILE_PROBLEMS[(error as { code?: string }).code ?? ''] ?? messageOf(error);
}

/** Text as editors save it: UTF-8 with or without a byte order mark, or UTF-16 with one, as PowerShell writes. */
export function decodeText(bytes: Uint8Array): string {
  if (bytes[0] === 0xff && bytes[1] === 0xfe) return new TextDecoder('utf-16le').decode(bytes);
  if (bytes[0] === 0xfe && bytes[1] === 0xff) return new TextDecoder('utf-16be').decode(bytes);
  return new TextDecoder().decode(bytes);
}

/** Our own files nest under 10 deep. Code that walks a value recursively overflows the stack at some thousands. */
export const MAX_JSON_DEPTH = 100;
export const TOO_DEEP = `nests lists and objects more than ${MAX_JSON_DEPTH} deep`;

/** The last index of the string or comment that starts at `start`, or `start` if none does. */
function endOfText(json: string, start: number): number {
  const isString = json[start] === '"';
  const isBlock = json.startsWith('/*', start);
  if (!isString && !isBlock && !json.startsWith('//', start)) return start;
  for (let at = start + (isBlock ? 3 : 1); at < json.length; at++) {
    if (isBlock ? json.startsWith('*/', at - 1) : json[at] === '\n' || (isString && json[at] === '"')) return at;
    if (isString && json[at] === '\\') at++;
  }
  return json.length;
}

/** Where JSON first nests past `MAX_JSON_DEPTH`, if it does. The text may have comments and errors. */
export function tooDeepAt(json: string): number | undefined {
  const closers: string[] = [];
  for (let at = 0; at < json.length; at++) {
    const char = json[at];
    if (char === '"' || char === '/') at = endOfText(json, at);
    else if (char === '[' || char === '{') closers.push(char === '[' ? ']' : '}');
    else if (char === closers.at(-1)) closers.pop();
    if (closers.length > MAX_JSON_DEPTH) return at;
  }
  return undefined;
}

/** Whether parsed JSON is an object, and not a list or null. */
export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}
