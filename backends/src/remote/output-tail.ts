const TAIL_CHARACTERS = 2000;
const TAIL_LINES = 12;

/** The end of what a process has printed, for the message of its crash. */
export class OutputTail {
  private text = '';

  add(text: string): void {
    this.text = (this.text + text).slice(-TAIL_CHARACTERS);
  }

  after(cause: string): string {
    const lastLines = this.text.trim().split('\n').slice(-TAIL_LINES).join('\n');
    return lastLines === '' ? cause : `${cause}. Its last output:\n${lastLines}`;
  }
}
