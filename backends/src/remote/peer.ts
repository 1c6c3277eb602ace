import { BackendAbsent, BackendBroken, DeviceLost, messageOf, UsageError } from '@opdiff/harness/errors';
import type { Channel } from './channel.ts';
import { encodeFrame, type Frame, FrameReader, WireError } from './frame.ts';
import { Outbox } from './outbox.ts';
import { packValue, unpackValue } from './values.ts';

/** A request has a `name`, and an `id` if it wants an answer. An answer has that `id`, and a `value` or an `error`. */
interface Message {
  readonly name?: string;
  readonly id?: number;
  readonly value?: unknown;
  readonly error?: { readonly name?: string; readonly message?: string };
}

interface Waiting {
  resolve(value: unknown): void;
  reject(error: Error): void;
}

export interface PeerOptions {
  /** Answers the other side's requests, and takes its notices, for which it must not throw. */
  handle(name: string, args: unknown): unknown;
  /** The text that the other side gets for an error. Default: its message. */
  explain?(error: unknown): string;
}

const ERROR_CLASSES = [UsageError, BackendAbsent, BackendBroken, DeviceLost];

function revived(name: string, message: string): Error {
  const known = ERROR_CLASSES.map((ErrorClass) => new ErrorClass(message)).find((error) => error.name === name);
  return known ?? Object.assign(new Error(message), { name });
}

/** Requests and answers over a channel, in both directions. */
export class Peer {
  /** Settles when the other side is gone, with the error that every request then gets. */
  readonly lost: Promise<DeviceLost>;
  loss: DeviceLost | undefined;
  private readonly locate: (text: string) => string;
  private readonly options: PeerOptions;
  private readonly outbox: Outbox;
  private readonly waiting = new Map<number, Waiting>();
  private readonly reader = new FrameReader((frame) => this.receive(frame));
  private announceLoss: (loss: DeviceLost) => void = () => {};
  private lastId = 0;

  constructor(channel: Channel, options: PeerOptions) {
    this.options = options;
    this.locate = channel.locate ?? String;
    this.outbox = new Outbox(channel);
    this.lost = new Promise((resolve) => {
      this.announceLoss = resolve;
    });
    channel.listen({ data: (bytes) => this.read(bytes), closed: (reason) => this.end(reason) });
  }

  request(name: string, args?: unknown): Promise<unknown> {
    return new Promise((resolve, reject) => {
      if (this.loss !== undefined) throw this.loss;
      const id = ++this.lastId;
      this.post({ name, id, value: args });
      this.waiting.set(id, { resolve, reject });
    });
  }

  /** A request without an answer. */
  notify(name: string, args?: unknown): void {
    this.post({ name, value: args });
  }

  /** Settles once all that was posted has left this process. */
  async flush(): Promise<void> {
    await this.outbox.flush();
    if (this.loss !== undefined) throw this.loss;
  }

  /** Fails every request, now and later. */
  end(reason: string): void {
    this.loss ??= new DeviceLost(reason);
    for (const { reject } of this.waiting.values()) reject(this.loss);
    this.waiting.clear();
    this.announceLoss(this.loss);
  }

  private post(message: Message): void {
    if (this.loss !== undefined) return;
    const payloads: Uint8Array[] = [];
    const header = { ...message, value: packValue(message.value, payloads) };
    for (const piece of encodeFrame({ header, payloads })) this.outbox.add(piece);
  }

  private read(bytes: Uint8Array): void {
    try {
      if (this.loss === undefined) this.reader.push(bytes);
    } catch (error) {
      this.end(`broke the wire protocol: it sent ${messageOf(error)}`);
    }
  }

  private receive({ header, payloads }: Frame): void {
    const { name, id, error, value: packed }: Message = header;
    const value = unpackValue(packed, payloads);
    if (name === undefined) this.settle({ id, error, value });
    else if (id === undefined) this.options.handle(name, value);
    else this.answer(id, name, value);
  }

  private settle({ id = 0, error, value }: Message): void {
    const waiting = this.waiting.get(id);
    if (waiting === undefined) throw new WireError('an answer to no request');
    if (error === undefined) waiting.resolve(value);
    else waiting.reject(revived(error.name ?? 'Error', this.locate(error.message ?? 'no message')));
    this.waiting.delete(id);
  }

  private async answer(id: number, name: string, args: unknown): Promise<void> {
    try {
      this.post({ id, value: await this.options.handle(name, args) });
    } catch (error) {
      const message = (this.options.explain ?? messageOf)(error);
      this.post({ id, error: { name: error instanceof Error ? error.name : undefined, message } });
    }
  }
}
