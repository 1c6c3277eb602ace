// A client with all that docs/wire.md offers. Its script gives it a hello and kernels, which take f32 tensors.
const fs = require('node:fs');

function read(length) {
  const bytes = new Uint8Array(length);
  for (let done = 0; done < length; ) done += fs.readSync(0, bytes, done, length - done) || process.exit(0);
  return Buffer.from(bytes.buffer);
}

function send(header, payloads = []) {
  const json = Buffer.from(JSON.stringify({ ...header, payloads: payloads.map(({ length }) => length) }));
  const prefix = Buffer.from('OPD\x01....');
  prefix.writeUInt32LE(json.length, 4);
  const frame = Buffer.concat([prefix, json, ...payloads]);
  for (let done = 0; done < frame.length; ) done += fs.writeSync(1, frame, done);
}

const held = new Map();

function memoryOf({ payload, keep, kept }, copies) {
  if (kept !== undefined) return held.get(kept);
  if (keep === undefined) return copies[payload];
  if (held.has(keep)) held.get(keep).set(copies[payload]);
  else held.set(keep, copies[payload]);
  return held.get(keep);
}

/** Like a pointer, it checks no bounds. */
function pointerTo(memory, { offset = 0, shape, row_stride: stride = shape.at(-1) }) {
  const floats = new Float32Array(memory.buffer);
  const first = offset / 4;
  return { floats, stride, get: (at) => floats[first + at], set: (at, value) => (floats[first + at] = value) };
}

function run(request, payloads, kernel) {
  const { tensors, outputs, params, repeat = 1 } = request;
  const copies = payloads.map((payload) => Buffer.from(Uint8Array.from(payload).buffer));
  const names = Object.keys(tensors);
  const memory = Object.fromEntries(names.map((name) => [name, memoryOf(tensors[name], copies)]));
  const pointers = Object.fromEntries(names.map((name) => [name, pointerTo(memory[name], tensors[name])]));
  for (let i = 0; i < repeat; i++) kernel(pointers, params, request);
  const changed = names.filter((name) => {
    const isSentInput = tensors[name].kept === undefined && outputs.every((output) => memory[output] !== memory[name]);
    return isSentInput && !memory[name].equals(payloads[tensors[name].payload]);
  });
  return [{ changed }, [...outputs, ...changed].map((name) => memory[name])];
}

exports.matvec = ({ w, x, y }, { rows, cols }) => {
  for (let row = 0; row < rows; row++) {
    let sum = 0;
    for (let col = 0; col < cols; col++) sum += w.get(row * w.stride + col) * x.get(col);
    y.set(row, sum);
  }
};

/** `log` is a file that gets each run's header, with the ids that the client holds after it. */
exports.serve = ({ hello, kernel, supports, deviceMs, log }) => {
  for (;;) {
    const request = JSON.parse(read(read(8).readUInt32LE(4)));
    const payloads = (request.payloads ?? []).map(read);
    for (const id of request.drop ?? []) held.delete(id);
    if (request.type === 'hello') send(hello);
    if (request.type === 'supports') send({ answers: request.cases.map((params) => supports(params, request.kernel)) });
    if (request.type !== 'run') continue;
    try {
      const [header, returned] = run(request, payloads, kernel);
      if (log) fs.appendFileSync(log, `${JSON.stringify({ ...request, held: [...held.keys()] })}\n`);
      send({ ...header, device_ms: request.repeat && deviceMs(request.repeat) }, returned);
    } catch ({ message }) {
      send({ error: message });
    }
  }
};
