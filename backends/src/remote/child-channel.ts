import type { Duplex } from 'node:stream';
import { setTimeout as delay } from 'node:timers/promises';
import type { Channel, ChannelListener } from './channel.ts';
import { WIRE_FD } from './parent-channel.ts';
import { ProcessGroup } from './process-group.ts';

const TAIL_CHARACTERS = 2000;
const TAIL_LINES = 12;
/** For a child that has been told to end, and for its last output. */
const GRACE_MS = 1000;

function withinGrace(event: Promise<unknown>): Promise<unknown> {
  return Promise.race([event, delay(GRACE_MS, undefined, { ref: false })]);
}

/** A channel to a new process, which it owns. */
export class ChildChannel implements Channel {
  private readonly group: ProcessGroup;
  private readonly wire: Duplex;
  private readonly ended: Promise<string>;
  private tail = '';

  /** `onOutput` gets what the child prints, on either stream. */
  constructor(command: string, args: readonly string[], onOutput?: (text: string) => void) {
    this.group = new ProcessGroup(command, args, ['ignore', 'pipe', 'pipe', 'pipe']);
    const { child } = this.group;
    this.wire = child.stdio[WIRE_FD] as Duplex;
    // A broken wire is reported through the child's exit, which says more.
    this.wire.on('error', () => {});
    this.wire.on('close', () => withinGrace(this.group.gone).then(() => this.group.kill()));
    for (const stream of [child.stdout, child.stderr]) {
      stream?.setEncoding('utf8').on('data', (text: string) => {
        this.tail = (this.tail + text).slice(-TAIL_CHARACTERS);
        onOutput?.(text);
      });
    }
    this.ended = this.awaitEnd();
  }

  send(bytes: Uint8Array): Promise<void> {
    return new Promise((resolve) => this.wire.write(bytes, () => resolve()));
  }

  listen(listener: ChannelListener): void {
    this.wire.on('data', (bytes: Uint8Array) => listener.data(bytes));
    this.ended.then((reason) => listener.closed(reason));
  }

  async close(force: boolean): Promise<void> {
    if (!force) {
      this.wire.end();
      await withinGrace(this.group.gone);
    }
    this.group.kill();
    await this.ended;
  }

  private async awaitEnd(): Promise<string> {
    const { child, gone } = this.group;
    const drained = new Promise((resolve) => child.once('close', resolve));
    const cause = await new Promise<string>((resolve) => {
      child.once('error', (error) => resolve(`its process could not be started: ${error.message}`));
      child.once('exit', (status, signal) =>
        resolve(signal === null ? `its process exited with status ${status}` : `its process died of ${signal}`),
      );
    });
    await withinGrace(Promise.all([drained, gone]));
    for (const stream of child.stdio) stream?.destroy();
    const lastLines = this.tail.trim().split('\n').slice(-TAIL_LINES).join('\n');
    return lastLines === '' ? cause : `${cause}. Its last output:\n${lastLines}`;
  }
}
