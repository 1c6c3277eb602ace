// Shows without opdiff that the WebGPU backend's softmax is wrong past 65,536 rows.
import { create, globals } from 'webgpu';

Object.assign(globalThis, globals);
// Dawn crashes if this is collected, so it stays in a global.
Object.defineProperty(globalThis, 'navigator', { value: { gpu: create([]) } });
const tf = await import('@tensorflow/tfjs-core');
await import('@tensorflow/tfjs-backend-webgpu');
if (!(await tf.setBackend('webgpu'))) throw new Error('no adapter: without a GPU, set VK_ICD_FILENAMES to a driver');

for (const rows of [65_535, 65_537]) {
  const scores = tf.tile(tf.tensor2d([[Math.log(9), 0]]), [rows, 1]);
  const result = await tf.softmax(scores).data();
  console.log(`the last of ${rows} rows, which should be 0.9, 0.1:`, ...[...result.slice(-2)].map((p) => p.toFixed(3)));
}
process.exit();
