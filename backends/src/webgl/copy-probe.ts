import { throwErrors } from './context.ts';

/** Milliseconds for that many copies from one buffer to another. */
export function timeCopies(gl: WebGL2RenderingContext, bytes: number, runs: number): number {
  const buffers = [gl.COPY_READ_BUFFER, gl.COPY_WRITE_BUFFER].map((target) => {
    const buffer = gl.createBuffer();
    gl.bindBuffer(target, buffer);
    gl.bufferData(target, bytes, gl.STATIC_COPY);
    return buffer;
  });
  const time = (count: number): number => {
    const start = performance.now();
    for (let run = 0; run < count; run++) gl.copyBufferSubData(gl.COPY_READ_BUFFER, gl.COPY_WRITE_BUFFER, 0, 0, bytes);
    // Only a read waits for the device.
    gl.getBufferSubData(gl.COPY_WRITE_BUFFER, 0, new Uint8Array(4));
    return performance.now() - start;
  };
  time(1);
  const milliseconds = time(runs);
  for (const buffer of buffers) gl.deleteBuffer(buffer);
  throwErrors(gl);
  return milliseconds;
}
