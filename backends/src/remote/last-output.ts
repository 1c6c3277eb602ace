/** What a process printed last, and the line in it that says why the process ended. */

/** Room for a deep native backtrace after the line that matters. */
export const KEPT_CHARACTERS = 2 ** 16;
const SHOWN_LINES = 12;
const MAX_LINE_CHARACTERS = 300;

/** `  at f (a.js:1)`, `  File "a.py"` and its source line, ` 3: 0x… abort`, `#3 0x…` and `frame #3: …`. */
const STACK_FRAME = /^(\s{2,}|\t|\s*\d+: |#\d+ |frame #\d+)/;
/** Runtimes add these after the cause. */
const AFTERWORD = /^(note: |error: (process didn't|recipe )|Exception raised from|SUMMARY: )/;
/** Those that name a cause come before those that may only be a log line. */
const CAUSES = [
  /panicked at|^panic: |fatal( python| runtime)? error|assert(ion)?\b.*failed|Sanitizer: |^\s*what\(\):|^(uncaught error: )?[\w.]*(Error|Exception)( \[\w+\])?: /i,
  /\b(error|exception|out of memory|segmentation fault)\b/i,
];

const clipped = (line: string): string =>
  line.length > MAX_LINE_CHARACTERS ? `${line.slice(0, MAX_LINE_CHARACTERS)}…` : line;

function causeIn(lines: readonly string[]): string | undefined {
  const isMessage = (line: string): boolean =>
    line.includes('what():') || !(STACK_FRAME.test(line) || AFTERWORD.test(line));
  const places = CAUSES.map((cause) => lines.findLastIndex((line) => isMessage(line) && cause.test(line)));
  const at = places.find((place) => place >= 0);
  if (at === undefined) return undefined;
  // Rust puts the message under the place.
  const cause = lines.slice(at, at + (lines[at].endsWith(':') ? 2 : 1));
  return cause.map((line) => line.trim()).join(' ');
}

/** The line that says why comes first, since every format cuts a long reason short. */
export function withLastOutput(ending: string, output: string): string {
  if (output.trim() === '') return ending;
  const lines = output.trim().split(/\r?\n/).map(clipped);
  const cause = causeIn(lines);
  const isFirst = cause === lines.slice(-SHOWN_LINES)[0];
  const lead = cause === undefined || isFirst ? `${ending}. ` : `${ending}. It printed: ${cause}\n`;
  return `${lead}Its last output:\n${lines.slice(-SHOWN_LINES).join('\n')}`;
}
