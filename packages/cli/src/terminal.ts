import { visible } from '@opdiff/core/commands/front';

const CLEAR_LINE = '\r\x1b[2K';
const REDRAW_MS = 80;

function isInteractive(stream: NodeJS.WriteStream): boolean {
  return stream.isTTY === true && process.env.TERM !== 'dumb';
}

function usesColor(stream: NodeJS.WriteStream): boolean {
  const { NO_COLOR, FORCE_COLOR } = process.env;
  if (NO_COLOR) return false;
  return FORCE_COLOR ? FORCE_COLOR !== '0' : isInteractive(stream);
}

export function terminalOf(stream: NodeJS.WriteStream): { color: boolean; width: number | undefined } {
  return { color: usesColor(stream), width: stream.columns || undefined };
}

let statusShownAt: number | undefined;

/** One line on stderr that says what is running. It shows on a terminal only. */
export function showStatus(label: string): void {
  const now = performance.now();
  if (!isInteractive(process.stderr) || now - (statusShownAt ?? -Infinity) < REDRAW_MS) return;
  const line = visible(label).replace(/\s+/g, ' ');
  process.stderr.write(CLEAR_LINE + line.slice(0, (process.stderr.columns || 80) - 1));
  statusShownAt = now;
}

export function clearStatus(): void {
  if (statusShownAt !== undefined) process.stderr.write(CLEAR_LINE);
  statusShownAt = undefined;
}

/** Prints a line to stderr that stays. */
export function printToStderr(line: string): void {
  clearStatus();
  process.stderr.write(`${visible(line)}\n`);
}
