import { constants } from 'node:os';
import { type Backend, BackendAbsent } from '@opdiff/core/commands/front';

const SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const;
/** npm and npx pass on the Ctrl-C that the terminal has already sent to this process. */
const ECHO_MS = 500;

const controller = new AbortController();
let first: { readonly status: number; readonly at: number } | undefined;

function receive(name: NodeJS.Signals): void {
  first ??= { status: 128 + constants.signals[name], at: performance.now() };
  if (performance.now() - first.at > ECHO_MS) process.exit(first.status);
  controller.abort();
}

/** From now on the first signal aborts, so that what has finished is still written. A second one ends the process. */
export function catchInterrupts(): AbortSignal {
  for (const name of SIGNALS) process.off(name, receive).on(name, receive);
  return controller.signal;
}

/** After an interrupt, 128 + the signal's number, as shells report it. */
export function interruptStatus(): number | undefined {
  return first?.status;
}

/** A backend whose slow start does not hold up an interrupt. */
export function interruptible(backend: Backend): Backend {
  const interrupted = new Promise<never>((_, reject) => {
    controller.signal.addEventListener('abort', () => reject(new BackendAbsent('interrupted before it started')));
  });
  interrupted.catch(() => {});
  return { ...backend, start: () => Promise.race([backend.start(), interrupted]) };
}
