import type { Backend } from '@opdiff/core/commands/front';
import { type BackendOptions, BUILT_IN_BACKENDS, isUsersSource, resolveBackends } from '@opdiff/core/launch/backends';
import type { OpOptions } from '@opdiff/core/suites/ops';
import { BackendOutput } from './backend-output.ts';
import type { BackendFlags } from './options.ts';
import { clearStatus } from './terminal.ts';

/** The backends that the flags name, with what they print going to stderr. */
export class BackendSet {
  readonly backends: readonly Backend[];
  readonly options: BackendOptions;
  private readonly outputs = new Map<string, BackendOutput>();

  constructor(flags: BackendFlags) {
    const { backend: sources = BUILT_IN_BACKENDS, fill, browser, sanitize, verbose = false } = flags;
    const onOutput = (text: string, source: string): void => this.outputs.get(source)?.write(text);
    const { engine: engines, opModule: opModules, startupTimeout: startupMs } = flags;
    this.options = { fill, browser, sanitize, engines, opModules, startupMs, onOutput };
    this.backends = resolveBackends(sources, this.options);
    for (const { source, name } of this.backends) {
      // Built-in backends print nothing but their drivers' chatter.
      if (BUILT_IN_BACKENDS.includes(source) && !verbose) continue;
      this.outputs.set(source, new BackendOutput(name, verbose));
    }
  }

  /** The ops that are known before any backend has started, and whether a backend may bring more. */
  async knownOps(): Promise<Pick<OpOptions, 'specs' | 'hasModules'>> {
    const { opModules } = this.options;
    const specs = opModules && (await (await import('@opdiff/core/load/op-modules')).loadSpecs(opModules));
    return { specs, hasModules: this.backends.some(({ source }) => isUsersSource(source)) };
  }

  /** Leaves the terminal ready for other output. */
  finish(): void {
    for (const output of this.outputs.values()) output.flush();
    clearStatus();
  }
}
