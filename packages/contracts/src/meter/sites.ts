/** A stack, which V8 turns into text only when it is read. */
export interface Trace {
  readonly stack?: string;
}

interface Frame {
  readonly place: string;
  readonly line: string;
  readonly column: string;
}

const STACK_FRAME = /^\s+at (?:async )?(?:.*? \()?((?:file:|https?:|\/|[A-Za-z]:\\).*):(\d+):(\d+)\)?$/;
const MAX_SITES = 5;
/** The innermost call is often in a helper, and says little without its caller. */
const FRAMES_IN_A_SITE = 2;

/** The stack below the call of `callee`. */
export function traceBelow(callee: (...args: never[]) => unknown): Trace {
  const trace = {};
  Error.captureStackTrace?.(trace, callee);
  return trace;
}

function pathOf(place: string): string {
  if (!place.startsWith('file:')) return place;
  return decodeURIComponent(new URL(place).pathname).replace(/^\/(?=[A-Za-z]:)/, '');
}

/** In Node our code is the folder of this file. In a page it is this one script. */
const OWN_CODE = pathOf(import.meta.url.startsWith('file:') ? import.meta.url.replace(/[^/]*$/, '') : import.meta.url);

function framesOf({ stack = '' }: Trace): Frame[] {
  return stack.split('\n').flatMap((text) => {
    const [, place, line, column] = STACK_FRAME.exec(text) ?? [];
    return place === undefined ? [] : [{ place: pathOf(place), line, column }];
  });
}

/** A script in a page is a bundle, and its source map needs the column. */
function describeFrame({ place, line, column }: Frame): string {
  if (/^https?:/.test(place)) return `${place.slice(place.lastIndexOf('/') + 1)}:${line}:${column}`;
  const here = `${globalThis.process?.cwd()}/`;
  return `${place.startsWith(here) ? place.slice(here.length) : place}:${line}`;
}

function siteOf(trace: Trace): string {
  const frames = framesOf(trace);
  const users = frames.filter(({ place }) => !place.startsWith(OWN_CODE) && !place.includes('node_modules'));
  const shown = (users.length > 0 ? users : frames).slice(0, FRAMES_IN_A_SITE);
  return [...new Set(shown.map(describeFrame))].join(', from ');
}

/** The user's own lines where there are any, the most frequent first. */
export function sitesOf(traces: Iterable<Trace>): string[] {
  const tally = new Map<string, number>();
  for (const site of [...traces].map(siteOf).filter(Boolean)) tally.set(site, (tally.get(site) ?? 0) + 1);
  const ranked = [...tally].sort(([, a], [, b]) => b - a);
  return ranked.slice(0, MAX_SITES).map(([site]) => site);
}
