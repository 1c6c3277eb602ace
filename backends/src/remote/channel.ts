export interface ChannelListener {
  /** Pieces of the stream, cut anywhere. */
  data(bytes: Uint8Array): void;
  /** Called once, with why the other side is gone. */
  closed(reason: string): void;
}

/** An ordered stream of bytes each way: a pipe to a process, or a socket to a page. */
export interface Channel {
  /** What the other side has finished sending arrives, even if it then crashes or hangs. */
  readonly deliversAll?: boolean;
  /** Settles once `bytes` may be changed again. It never rejects: a broken channel calls `closed`. */
  send(bytes: Uint8Array): Promise<void>;
  /** Called once, before anything is sent. */
  listen(listener: ChannelListener): void;
  /** Adds the end of what the other side has printed. */
  withLastOutput?(cause: string): string;
  /** Turns places in the bundle that the other side runs into the user's own files and lines. */
  locate?(text: string): string;
  /** Ends whatever is at the other side, and settles when it is gone. With `force` it gets no time to finish. */
  close(force: boolean): Promise<void>;
}
