import { type Checker, type CheckerProfile, DECLINES_SIZE } from '../../checker.ts';
import type { Backend } from '../../device.ts';
import { messageOf } from '../../errors.ts';
import { Session } from '../../session.ts';

/** Every size that WebGPU allows. The commonest is first, and then the two ends. */
export const SUBGROUP_SIZES: readonly number[] = [32, 4, 128, 8, 16, 64];

/** Why a module does not start on some adapter. */
export interface NoStart {
  readonly reason: string;
}

export interface OpenAdapter {
  readonly profile: CheckerProfile;
  readonly session: Session;
}

export function declinesSize({ reason }: NoStart): boolean {
  return reason.startsWith(DECLINES_SIZE);
}

/** One backend on checking adapters, each started when it is first needed and kept for the next kernel. */
export class CheckingAdapters {
  readonly backend: Backend;
  /** Sessions in which some work was cut short. What the module has kept from it may be wrong. */
  readonly interrupted = new WeakSet<Session>();
  private readonly checker: Checker;
  private readonly real: Session | undefined;
  private readonly sessions = new Map<string, Session | NoStart>();
  private ended = false;

  constructor(backend: Backend, checker: Checker, real?: Session) {
    this.backend = backend;
    this.checker = checker;
    this.real = real;
  }

  async open(profile: CheckerProfile): Promise<Session | NoStart> {
    if (this.ended) return { reason: 'the run has ended' };
    const key = [profile.subgroupSize, profile.onDriver ?? false, profile.without ?? ''].join(' ');
    let opened = this.sessions.get(key);
    if (this.checker.sharesState) {
      for (const session of [this.real, ...this.running()]) if (session !== opened) await session?.close();
    }
    opened ??= await Session.open({ ...this.backend, start: () => this.checker.start(profile) }).catch((error) => ({
      reason: messageOf(error),
    }));
    this.sessions.set(key, opened);
    if (this.ended) await this.end();
    return opened;
  }

  /** The adapters on which the module starts, one size after another, or else why it starts on none. */
  async *eachSize(onDriver: boolean): AsyncGenerator<OpenAdapter | NoStart> {
    for (const subgroupSize of SUBGROUP_SIZES) {
      const profile = { subgroupSize, onDriver };
      const session = await this.open(profile);
      yield session instanceof Session ? { profile, session } : session;
      if (!(session instanceof Session || declinesSize(session))) return;
    }
  }

  /** Gives the module back to its real device, if it can be on only one. */
  async release(): Promise<void> {
    if (this.checker.sharesState) for (const session of this.running()) await session.close();
  }

  async end(force = false): Promise<void> {
    this.ended = true;
    await Promise.all(this.running().map((session) => session.end(force)));
  }

  private running(): Session[] {
    return [...this.sessions.values()].filter((session) => session instanceof Session);
  }
}
