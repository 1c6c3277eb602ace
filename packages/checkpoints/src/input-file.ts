import { readSync } from 'node:fs';
import { type FileHandle, open, stat } from 'node:fs/promises';
import { UsageError } from '@opdiff/harness/errors';
import { cannotRead } from '@opdiff/harness/node/file-problem';

const LFS_POINTER = 'version https://git-lfs';
/** One `read` call takes less than 2 GiB. */
const MAX_BYTES_A_READ = 2 ** 30;
/** safetensors sets this limit on its header. GGUF headers, tokenizer included, are a tenth of it. */
export const MAX_HEADER_BYTES = 100_000_000;

/** An open file whose every error is a `UsageError` that names it. */
export class InputFile {
  readonly path: string;
  readonly size: number;
  private readonly handle: FileHandle;

  private constructor(path: string, size: number, handle: FileHandle) {
    this.path = path;
    this.size = size;
    this.handle = handle;
  }

  /** Hands the file to `parse`, which keeps it open. It is closed if `parse` throws. */
  static async open<T>(path: string, parse: (file: InputFile) => T | Promise<T>): Promise<T> {
    const file = await InputFile.openRegular(path).catch(cannotRead(path));
    try {
      file.refusePlaceholder();
      return await parse(file);
    } catch (error) {
      await file.close();
      throw error;
    }
  }

  private static async openRegular(path: string): Promise<InputFile> {
    const stats = await stat(path);
    if (!stats.isFile()) throw new Error('it is not a regular file');
    return new InputFile(path, stats.size, await open(path));
  }

  private refusePlaceholder(): void {
    if (this.size === 0) throw this.error('the file is empty. Download it again');
    const start = this.peek(0, 64).toString();
    if (start.startsWith(LFS_POINTER)) {
      throw this.error('this is a Git LFS pointer, not the file itself. Run "git lfs pull" in its repository');
    }
    if (/^\s*<(!doctype|html)/i.test(start)) {
      throw this.error('this is a web page, not the file itself. Download it again from its direct link');
    }
  }

  error(problem: string): UsageError {
    return new UsageError(`${this.path}: ${problem}`);
  }

  /** The error for something that ends at byte `end`, past the end of the file. */
  truncated(what: string, end: number): UsageError {
    const sizes = `${what} ends at byte ${end}, but the file has ${this.size} bytes`;
    return this.error(`${sizes}. It is truncated or damaged: download or write it again`);
  }

  /** Up to `length` bytes, at once: for headers. */
  peek(position: number, length: number): Buffer {
    const bytes = Buffer.alloc(Math.min(length, this.size - position));
    return bytes.subarray(0, readSync(this.handle.fd, bytes, 0, bytes.length, position));
  }

  async read(what: string, position: number, length: number): Promise<Uint8Array> {
    const bytes = new Uint8Array(length);
    for (let done = 0; done < length; ) {
      const wanted = Math.min(length - done, MAX_BYTES_A_READ);
      const { bytesRead } = await this.handle.read(bytes, done, wanted, position + done);
      if (bytesRead === 0) throw this.error(`the file became shorter while ${what} was read`);
      done += bytesRead;
    }
    return bytes;
  }

  close(): Promise<void> {
    return this.handle.close();
  }
}
