import { wantedAdapter } from '@opdiff/backends/webgpu/adapter-choice';
import type { Backend } from '@opdiff/harness/device';
import type { BackendRecord } from '@opdiff/harness/report';
import type { OpSuiteOptions } from '@opdiff/harness/run/options';
import type { Sanitizer } from '@opdiff/harness/run/sanitize/sanitizer';
import type { Session } from '@opdiff/harness/session';
import type { SuiteContext } from '@opdiff/harness/suite';
import type { RunSuite } from './run.ts';

async function loadSanitizer(): Promise<typeof Sanitizer> {
  return (await import('@opdiff/harness/run/sanitize/sanitizer')).Sanitizer;
}

/** Nothing for a backend that the checking adapter is not for. */
export async function sanitizerBeside(session: Session): Promise<Sanitizer | undefined> {
  const { checker } = session.backend;
  return checker && session.info.kind === 'webgpu' ? (await loadSanitizer()).beside(session, checker) : undefined;
}

/** For a backend that this machine lacks something for. No other adapter stands in for one that the user has named. */
export async function sanitizerAlone(backend: Backend | undefined): Promise<Sanitizer | undefined> {
  if (backend?.checker === undefined || wantedAdapter() !== undefined) return undefined;
  return (await loadSanitizer()).alone(backend, backend.checker);
}

export function noRealAdapter(absent: string): string {
  return `no real adapter ran, so only small cases did, on the checking adapter: ${absent}`;
}

/** Reports an absent backend as one that runs on the checking adapter. Models and contracts still find it absent. */
function restate(context: SuiteContext, record: BackendRecord, { info }: Session): void {
  const { name, kind, ownOps } = info;
  const adapter = 'checking adapter (no real adapter ran)';
  Object.assign(record, { name });
  context.restate?.({ name, source: record.source, kind, adapter, software: true, ownOps });
  context.notes.push({ kind: 'not covered', backend: name, text: noRealAdapter(record.absent ?? '') });
}

/** The op suite, and then the checking adapter on each backend that it is for. */
export function sanitized(suite: RunSuite, optionsOf: (context: SuiteContext) => Promise<OpSuiteOptions>): RunSuite {
  return async (context) => {
    const sanitizers: Sanitizer[] = [];
    const endAll = (force: boolean): Promise<unknown> => Promise.all(sanitizers.map((each) => each.end(force)));
    const abort = (): unknown => endAll(true);
    context.signal?.addEventListener('abort', abort);
    try {
      for (const session of context.sessions) sanitizers.push(...[(await sanitizerBeside(session)) ?? []].flat());
      for (const record of context.absent.filter(({ required }) => !required)) {
        const sanitizer = await sanitizerAlone(context.backends?.find(({ source }) => source === record.source));
        if (sanitizer === undefined) continue;
        sanitizers.push(sanitizer);
        restate(context, record, sanitizer.session);
      }
      const checkedOnly = sanitizers.filter((each) => !each.hasRealAdapter).map(({ session }) => session);
      const absent = context.absent.filter(({ source }) =>
        checkedOnly.every(({ backend }) => backend.source !== source),
      );
      const ofOps = { ...context, absent, checkedOnly };
      await suite(ofOps);
      if (sanitizers.length === 0 || context.signal?.aborted) return;
      const options = await optionsOf(ofOps);
      for (const sanitizer of sanitizers) {
        const { session } = sanitizer;
        const rank = [...context.sessions, ...checkedOnly].indexOf(session);
        if (session !== options.against) await sanitizer.checkAll(context, options, rank);
        await sanitizer.end();
      }
    } finally {
      context.signal?.removeEventListener('abort', abort);
      await endAll(true);
    }
  };
}
