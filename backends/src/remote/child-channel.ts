import type { Duplex } from 'node:stream';
import type { Channel, ChannelListener } from './channel.ts';
import { ANSWERS_FD, COMMANDS_FD } from './parent-channel.ts';
import { endOf, ProcessGroup, withinGrace } from './process-group.ts';

/** A channel to a new process, which it owns. */
export class ChildChannel implements Channel {
  readonly deliversAll = true;
  private readonly group: ProcessGroup;
  private readonly commands: Duplex;
  private readonly answers: Duplex;
  private readonly ended: Promise<string>;

  /** `onOutput` gets what the child prints, on either stream. */
  constructor(command: string, args: readonly string[], onOutput?: (text: string) => void) {
    this.group = new ProcessGroup(command, args, { stdio: ['ignore', 'pipe', 'pipe', 'pipe', 'pipe'], onOutput });
    const { child } = this.group;
    this.commands = child.stdio[COMMANDS_FD] as Duplex;
    this.answers = child.stdio[ANSWERS_FD] as Duplex;
    for (const wire of [this.commands, this.answers]) {
      // A broken wire is reported through the child's exit, which says more.
      wire.on('error', () => {});
      wire.on('close', () => withinGrace(this.group.gone).then(() => this.group.kill()));
    }
    child.stdout?.setEncoding('utf8').on('data', (text: string) => this.group.print(text));
    this.ended = this.awaitEnd();
  }

  send(bytes: Uint8Array): Promise<void> {
    return new Promise((resolve) => this.commands.write(bytes, () => resolve()));
  }

  listen(listener: ChannelListener): void {
    this.answers.on('data', (bytes: Uint8Array) => listener.data(bytes));
    this.ended.then((reason) => listener.closed(reason));
  }

  async close(force: boolean): Promise<void> {
    if (!force) {
      this.commands.end();
      await withinGrace(this.group.gone);
    }
    this.group.kill();
    await this.ended;
  }

  withLastOutput(cause: string): string {
    return this.group.withLastOutput(cause);
  }

  private async awaitEnd(): Promise<string> {
    const cause = await endOf(this.group.child);
    await this.group.closeStreams();
    return this.withLastOutput(`its process ${cause}`);
  }
}
