import { softmaxBackend } from './softmax-backend.ts';
import code from './softmax-buggy.wgsl';

export default softmaxBackend('wgsl-buggy', code);
