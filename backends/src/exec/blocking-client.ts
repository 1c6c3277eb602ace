import { once } from 'node:events';
import { MessageChannel, type MessagePort, receiveMessageOnPort, Worker } from 'node:worker_threads';
import { BackendAbsent, UsageError } from '@opdiff/harness/errors';
import type { Frame } from '../remote/frame.ts';
import type { ClientOptions, Request } from './client.ts';

/** What the thread is started with. It raises `flag` when an answer is on the port. */
export interface ThreadData extends Pick<ClientOptions, 'pythonPath'> {
  readonly source: string;
  readonly port: MessagePort;
  readonly flag: Int32Array;
}

export type Question = Pick<Request<Frame>, 'header' | 'payloads'>;
export type ThreadAnswer = Frame | { readonly error: string; readonly isAbsent: boolean };

/** Room for PyTorch to start on a cold machine, and for a reference at a real model's size. */
const LIMIT_MS = 300_000;

function frameIn(answer: ThreadAnswer): Frame {
  if (!('error' in answer)) return answer;
  throw answer.isAbsent ? new BackendAbsent(answer.error) : new UsageError(answer.error);
}

/**
 * A client that is asked without a promise, as a spec's `compute` must. A thread holds it, so that a kernel which crashes
 * or hangs in the backend's own copy takes no formula along.
 */
export class BlockingClient {
  private readonly port: MessagePort;
  private readonly flag = new Int32Array(new SharedArrayBuffer(4));
  private readonly source: string;

  constructor(source: string, threadFile: string, pythonPath: string) {
    const { port1, port2: port } = new MessageChannel();
    const workerData: ThreadData = { source, pythonPath, port, flag: this.flag };
    new Worker(threadFile, { workerData, transferList: [port], execArgv: [] }).unref();
    this.port = port1;
    this.source = source;
  }

  ask(question: Question): Frame {
    this.send(question);
    if (Atomics.wait(this.flag, 0, 0, LIMIT_MS) === 'timed-out') this.giveUp();
    return frameIn(receiveMessageOnPort(this.port)?.message);
  }

  /** For the first questions, which are slow or never answered: Ctrl-C is seen meanwhile. One at a time. */
  async askAsync(question: Question): Promise<Frame> {
    this.send(question);
    const signal = AbortSignal.timeout(LIMIT_MS);
    const [answer] = await once(this.port, 'message', { signal }).catch(() => this.giveUp());
    // The flag follows the answer, and must not be taken for the next one's.
    Atomics.wait(this.flag, 0, 0);
    return frameIn(answer);
  }

  close(): void {
    this.port.close();
  }

  private send(question: Question): void {
    Atomics.store(this.flag, 0, 0);
    this.port.postMessage(question);
  }

  private giveUp(): never {
    this.close();
    throw new UsageError(
      `${this.source} has traced for ${LIMIT_MS / 1000} s without an answer: look for an endless loop`,
    );
  }
}
