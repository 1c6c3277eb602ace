import type { ChildProcessWithoutNullStreams } from 'node:child_process';
import { delimiter } from 'node:path';
import { DeviceLost, messageOf } from '@opdiff/harness/errors';
import { encodeFrame, type Frame, WIRE_VERSION, WireError } from '../remote/frame.ts';
import { endOf, ProcessGroup, withinGrace } from '../remote/process-group.ts';
import { ReplyReader } from './reply-reader.ts';

/** A frame that stands still for this long is worth a remark. Only the caller's timeout ends the wait. */
const STALL_MS = 500;

export interface ClientOptions {
  /** The folder of `opdiff_client.py`, which Python then finds without being told. */
  readonly pythonPath?: string;
  /** Gets the client's stderr. */
  onOutput?(text: string): void;
}

export interface Request<Result> {
  readonly header: { readonly type: string; readonly [field: string]: unknown };
  readonly payloads?: readonly Uint8Array[];
  /** The most that the reply's payloads may have, in bytes. */
  readonly limit?: number;
  /** Sees every reply first, even one that is an error. */
  observe?(reply: Frame): void;
  /** Takes the reply apart. A `WireError` ends the client. */
  parse(reply: Frame): Result;
}

/** The client sent what the protocol does not allow. */
export class ClientBroke extends DeviceLost {}

interface Waiting {
  readonly reader: ReplyReader;
  resolve(reply: Frame): void;
  reject(loss: DeviceLost): void;
}

function environment(pythonPath: string | undefined): NodeJS.ProcessEnv {
  const folders = [process.env.PYTHONPATH, pythonPath].filter(Boolean);
  return { ...process.env, OPDIFF_WIRE: String(WIRE_VERSION), PYTHONPATH: folders.join(delimiter) };
}

/** The error of a reply, which is a plain one: the client goes on. */
function errorIn({ header: { error, name } }: Frame): Error | undefined {
  if (error === undefined) return undefined;
  if (typeof error !== 'string') throw new WireError('an "error" that is not a string');
  return Object.assign(new Error(error), name === 'RequiresRecapture' && { name });
}

/** A command that answers frames on its stdin with frames on its stdout, one at a time. */
export class Client {
  private readonly group: ProcessGroup;
  private readonly child: ChildProcessWithoutNullStreams;
  private turn: Promise<unknown> = Promise.resolve();
  private waiting: Waiting | undefined;
  private loss: Promise<DeviceLost> | undefined;
  private stall: NodeJS.Timeout | undefined;

  constructor(command: string, { pythonPath, onOutput }: ClientOptions = {}) {
    this.group = new ProcessGroup(command, [], { shell: true, env: environment(pythonPath), onOutput });
    this.child = this.group.child as ChildProcessWithoutNullStreams;
    // A broken pipe is reported through the exit, which says more.
    this.child.stdin.on('error', () => {});
    this.child.stdout.on('data', (bytes: Uint8Array) => this.read(bytes));
    this.awaitEnd().then((cause) => this.died(cause));
  }

  /** Rejects with `DeviceLost` if the client is of no more use. */
  request<Result>(request: Request<Result>): Promise<Result> {
    const result = this.turn.then(() => this.exchange(request));
    this.turn = result.catch(() => {});
    return result;
  }

  /** Ends its input and, unless forced, gives it a moment to exit. */
  async close(force = false): Promise<void> {
    this.child.stdin.end();
    if (!force) await withinGrace(this.group.drained);
    await this.end(DeviceLost, 'the client is closed');
  }

  private async exchange<Result>(request: Request<Result>): Promise<Result> {
    const { header, payloads = [], limit = 0, observe, parse } = request;
    if (this.loss !== undefined) throw await this.loss;
    const reply = await new Promise<Frame>((resolve, reject) => {
      this.waiting = { reader: new ReplyReader(limit), resolve, reject };
      this.child.stdin.cork();
      for (const piece of encodeFrame({ header, payloads })) this.child.stdin.write(piece);
      this.child.stdin.uncork();
    });
    try {
      observe?.(reply);
      const error = errorIn(reply);
      if (error !== undefined) throw error;
      return parse(reply);
    } catch (error) {
      throw error instanceof WireError ? await this.broke(error) : error;
    }
  }

  private read(bytes: Uint8Array): void {
    if (this.loss !== undefined) return;
    clearTimeout(this.stall);
    const { waiting } = this;
    try {
      if (waiting === undefined) throw ReplyReader.unasked(bytes);
      const reply = waiting.reader.push(bytes);
      if (reply === undefined) {
        this.stall = setTimeout(() => this.group.print(`opdiff: waiting ${waiting.reader.progress}\n`), STALL_MS);
        return;
      }
      this.waiting = undefined;
      waiting.resolve(reply);
    } catch (error) {
      this.broke(error);
    }
  }

  private async awaitEnd(): Promise<string> {
    const exit = endOf(this.child);
    const silence = new Promise((resolve) => this.child.stdout.once('end', resolve)).then(() => withinGrace(exit));
    const cause = await Promise.race([exit, silence]);
    if (typeof cause !== 'string') return 'closed its stdout';
    await withinGrace(this.group.drained);
    return cause;
  }

  private died(cause: string): void {
    const progress = this.waiting?.reader.progress;
    this.end(DeviceLost, `the client ${cause}${progress === undefined ? '' : ` ${progress}`}`);
  }

  private broke(error: unknown): Promise<DeviceLost> {
    return this.end(ClientBroke, `the client broke the wire protocol: it sent ${messageOf(error)}`);
  }

  /** The first cause stands. */
  private end(Loss: typeof DeviceLost, cause: string): Promise<DeviceLost> {
    this.loss ??= this.kill().then(() => {
      const loss = new Loss(this.group.withLastOutput(cause));
      this.waiting?.reject(loss);
      return loss;
    });
    return this.loss;
  }

  private async kill(): Promise<void> {
    clearTimeout(this.stall);
    this.group.kill();
    await this.group.closeStreams();
  }
}
