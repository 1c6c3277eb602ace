import { messageOf } from '@opdiff/harness/errors';
import { decodeText, isRecord, isTooDeep, TOO_DEEP } from '@opdiff/harness/file-text';
import { InputFile, MAX_HEADER_BYTES } from './input-file.ts';

function parseJson(file: InputFile, what: string, bytes: Uint8Array): unknown {
  const json = decodeText(bytes, `${file.path}: ${what}`);
  try {
    return JSON.parse(json);
  } catch (error) {
    throw file.error(`${what} is not valid JSON: ${messageOf(error)}`);
  }
}

/** The JSON object that lies in a part of the file. */
export async function readObject(
  file: InputFile,
  what: string,
  position: number,
  length: number,
): Promise<Record<string, unknown>> {
  if (length > MAX_HEADER_BYTES) throw file.error(`${what} takes ${length} bytes; the limit is ${MAX_HEADER_BYTES}`);
  const value = parseJson(file, what, await file.read(what, position, length));
  if (!isRecord(value)) throw file.error(`${what} is not a JSON object`);
  if (isTooDeep(value)) throw file.error(`${what} ${TOO_DEEP}`);
  return value;
}

export function readJsonFile(path: string): Promise<Record<string, unknown>> {
  return InputFile.open(path, async (file) => {
    const value = await readObject(file, 'the file', 0, file.size);
    await file.close();
    return value;
  });
}
