import { BackendAbsent, DeviceLost } from '@opdiff/harness/errors';

const ERRORS = [
  'INVALID_ENUM',
  'INVALID_VALUE',
  'INVALID_OPERATION',
  'INVALID_FRAMEBUFFER_OPERATION',
  'OUT_OF_MEMORY',
] as const;

export function createContext(): WebGL2RenderingContext {
  const canvas = Object.assign(document.createElement('canvas'), { width: 1, height: 1 });
  const gl = canvas.getContext('webgl2', { depth: false, antialias: false, powerPreference: 'high-performance' });
  if (gl === null) throw new BackendAbsent('this Chromium has no WebGL2; OPDIFF_CHROMIUM names another');
  if (gl.getExtension('EXT_color_buffer_float') === null) {
    throw new BackendAbsent(`${adapterOf(gl).adapter} cannot draw into float textures (EXT_color_buffer_float)`);
  }
  return gl;
}

export function adapterOf(gl: WebGL2RenderingContext): { adapter: string; software: boolean } {
  const unmasked = gl.getExtension('WEBGL_debug_renderer_info')?.UNMASKED_RENDERER_WEBGL;
  const adapter = String(gl.getParameter(unmasked ?? gl.RENDERER));
  return { adapter, software: /swiftshader|llvmpipe|softpipe|software|basic render/i.test(adapter) };
}

/** WebGL drops a bad command and only sets a flag. This clears and names the flags, and throws if the context is lost. */
export function takeErrors(gl: WebGL2RenderingContext): string[] {
  const codes: number[] = [];
  for (let code = gl.getError(); code !== gl.NO_ERROR; code = gl.getError()) codes.push(code);
  if (gl.isContextLost()) throw new DeviceLost('the WebGL context is lost');
  return codes.map((code) => ERRORS.find((name) => gl[name] === code) ?? `error ${code}`);
}

export function throwErrors(gl: WebGL2RenderingContext): void {
  const errors = takeErrors(gl);
  if (errors.length > 0) throw new Error(`WebGL reports ${errors.join(' and ')}`);
}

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
