import { printToStderr } from './terminal.ts';

const MAX_LINES = 100;
const LONGEST_LINE = 1000;
/** Dawn prints this while it opens some drivers, and has no setting against it. */
const DRIVER_NOISE = /^Warning: max\w+ artificially reduced/;

/** Passes on what one backend prints, line by line under its name. Only `verbose` lets a flood through. */
export class BackendOutput {
  private readonly name: string;
  private readonly verbose: boolean;
  private unfinished = '';
  private lines = 0;

  constructor(name: string, verbose: boolean) {
    this.name = name;
    this.verbose = verbose;
  }

  write(text: string): void {
    const lines = (this.unfinished + text).split('\n');
    this.unfinished = lines.pop() ?? '';
    for (const line of lines) this.emit(line);
    if (this.unfinished.length > LONGEST_LINE) this.flush();
  }

  flush(): void {
    if (this.unfinished !== '') this.emit(this.unfinished);
    this.unfinished = '';
  }

  private emit(line: string): void {
    if (!this.verbose && DRIVER_NOISE.test(line)) return;
    this.lines++;
    if (this.verbose) printToStderr(`[${this.name}] ${line}`);
    else if (this.lines <= MAX_LINES) printToStderr(`[${this.name}] ${line.slice(0, LONGEST_LINE)}`);
    else if (this.lines === MAX_LINES + 1) printToStderr(`[${this.name}] prints more; --verbose shows it all`);
  }
}
