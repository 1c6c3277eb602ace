import { relative } from 'node:path';
import { fileURLToPath } from 'node:url';
import { inspect } from 'node:util';
import { builtFile } from '../built-files.ts';

const STACK_FRAME = /^\s+at (?:async )?(?:.*? \()?(file:.*|\/.*|[A-Za-z]:\\.*):(\d+):(\d+)\)?$/;

/** `file:line:column` of the innermost call in the user's own code. */
export function userLocation(error: unknown): string | undefined {
  if (!(error instanceof Error)) return undefined;
  for (const frame of (error.stack ?? '').split('\n')) {
    const [, place, line, column] = STACK_FRAME.exec(frame) ?? [];
    if (place === undefined) continue;
    const file = place.startsWith('file:') ? fileURLToPath(place) : place;
    if (file.startsWith(builtFile('.')) || file.includes('node_modules')) continue;
    return `${relative('.', file)}:${line}:${column}`;
  }
  return userLocation(error.cause);
}

/** What was thrown, and where in the user's code. */
export function explainError(error: unknown): string {
  if (!(error instanceof Error)) return typeof error === 'string' ? error : inspect(error);
  const text = error.message || error.name;
  const location = userLocation(error);
  return location === undefined || text.includes(location) ? text : `${text} (at ${location})`;
}
