/** Pieces of code that a test puts into the host engine. */
interface Changes {
  readonly inLoad?: string;
  readonly inGreedy?: string;
}

/** The source of a sound engine on the host, with the five calls that every engine has, and dispose. */
export function hostEngine({ inLoad = '', inGreedy = '' }: Changes = {}): string {
  return `export default { name: 'mine', load({ device, capacity, checkpoint }) {
    ${inLoad};
    return { vocab: 8, dispose() {}, newSequence() {
      const memory = device.allocate(40);
      const logits = new Float32Array(memory, 0, 8);
      const words = new Int32Array(memory, 32);
      let length = 0;
      const advance = (token) => {
        words[1] = (31 * words[1] + token + ++length) % 1009;
        for (let i = 0; i < 8; i++) logits[i] = 1 + ((words[1] + 1) * (i + 3) ** 2) % 17;
        for (let i = 0; i < 8; i++) if (logits[i] > logits[words[0]]) words[0] = i;
      };
      const run = (tokens) => {
        if (length + tokens.length > capacity) throw new Error('the cache is full');
        device.submit(() => tokens.forEach(advance));
      };
      const prefill = (tokens) => (run(tokens), new Float32Array(device.read(memory, 0, 32)));
      return { prefill, step: (token) => prefill([token]), dispose: () => device.release(memory), greedy(token) {
        ${inGreedy};
        run([token]);
        return new Int32Array(device.read(memory, 32, 4))[0];
      } };
    } };
  } };`;
}

/** A WebGL engine whose prefill does a known amount of everything, one kind to a line. */
export const WEBGL_ENGINE = `export default { kind: 'webgl', load({ gl }) {
  const prefill = () => {
    const texture = gl.createTexture();
    gl.bindTexture(gl.TEXTURE_2D, texture);
    gl.texStorage2D(gl.TEXTURE_2D, 1, gl.RGBA32F, 2, 3);
    gl.texSubImage2D(gl.TEXTURE_2D, 0, 0, 0, 2, 1, gl.RGBA, gl.FLOAT, new Float32Array(8).fill(1));
    const buffer = gl.createBuffer();
    gl.bindBuffer(gl.ARRAY_BUFFER, buffer);
    gl.bufferData(gl.ARRAY_BUFFER, new Float32Array(5), gl.STATIC_DRAW);
    gl.deleteBuffer(buffer);
    gl.bindFramebuffer(gl.FRAMEBUFFER, gl.createFramebuffer());
    gl.framebufferTexture2D(gl.FRAMEBUFFER, gl.COLOR_ATTACHMENT0, gl.TEXTURE_2D, texture, 0);
    const logits = new Float32Array(8);
    for (const x of [0, 1]) gl.readPixels(x, 0, 1, 1, gl.RGBA, gl.FLOAT, logits, 4 * x);
    return logits;
  };
  return { vocab: 8, newSequence: () => ({ prefill }) };
} };`;
