// Runs under --browser. First: npm ci --prefix examples/tensorflow
import type { MathBackendWebGL } from '@tensorflow/tfjs-backend-webgl';
import '@tensorflow/tfjs-backend-webgl';
import * as tf from '@tensorflow/tfjs-core';
import { tensorflowOn } from './kernels.ts';

// By default, small tensors and most calls of topk are worked out in JavaScript.
tf.env().set('WEBGL_CPU_FORWARD', false);
tf.env().set('TOPK_LAST_DIM_CPU_HANDOFF_SIZE_THRESHOLD', 0);
tf.env().set('TOPK_K_CPU_HANDOFF_THRESHOLD', Number.POSITIVE_INFINITY);
// It refuses a software renderer otherwise.
tf.env().set('SOFTWARE_WEBGL_ENABLED', true);

function requireTexture(result: tf.Tensor): void {
  const { texture } = (tf.backend() as MathBackendWebGL).getDataInfo(result.dataId);
  if (!texture) throw new Error('the result is in no texture, so no shader made it');
}

// The shader has code for each tap. With hundreds it takes seconds to compile, and with 1,031 it fails to.
export default tensorflowOn({ backend: 'webgl', inspect: requireTexture, maxTaps: 64 });
