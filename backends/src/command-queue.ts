import { DeviceLost } from '@opdiff/harness/errors';

/** The buffer or program with this id. */
export function existing<Value>(values: ReadonlyMap<number, Value>, id: number, kind: string): Value {
  const value = values.get(id);
  if (value === undefined) throw new Error(`there is no ${kind} ${id}`);
  return value;
}

/** A device's commands in order: each runs at once, or, while an asynchronous one is under way, behind it. */
export class CommandQueue {
  private readonly deviceName: string;
  private closed = false;
  /** Settles when the commands that wait or are under way have finished. */
  private backlog: Promise<void> | undefined;
  /** What commands without a result have thrown since the last request. */
  private failures: unknown[] = [];

  constructor(deviceName: string) {
    this.deviceName = deviceName;
  }

  /** A command without a result. If it throws, the next request rejects. */
  command(action: () => unknown): void {
    const attempt = (): void => {
      try {
        if (!this.closed) action();
      } catch (error) {
        this.failures.push(error);
      }
    };
    if (this.backlog === undefined) attempt();
    else this.holdUntil(this.backlog.then(attempt));
  }

  request<Result>(action: () => Result | Promise<Result>): Promise<Result> {
    if (this.backlog !== undefined) return this.holdUntil(this.backlog.then(() => this.answer(action)));
    try {
      const result = this.answer(action);
      return result instanceof Promise ? this.holdUntil(result) : Promise.resolve(result);
    } catch (error) {
      return Promise.reject(error);
    }
  }

  /** Refuses all further commands, after the earlier ones unless forced. Gives whether it was still open. */
  async close(force: boolean): Promise<boolean> {
    if (!force && this.backlog !== undefined) await this.backlog;
    const wasOpen = !this.closed;
    this.closed = true;
    return wasOpen;
  }

  private answer<Result>(action: () => Result): Result {
    if (this.closed) throw new DeviceLost(`${this.deviceName} is closed`);
    if (this.failures.length === 0) return action();
    const [cause] = this.failures;
    this.failures = [];
    throw cause;
  }

  /** Makes later commands wait for this one. */
  private holdUntil<Result>(work: Promise<Result>): Promise<Result> {
    const finish = (): void => {
      if (this.backlog === backlog) this.backlog = undefined;
    };
    const backlog: Promise<void> = work.then(finish, finish);
    this.backlog = backlog;
    return work;
  }
}
