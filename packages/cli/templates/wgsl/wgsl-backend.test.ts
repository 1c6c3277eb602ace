import { testBackend } from 'opdiff/vitest';
import { describe } from 'vitest';
// Only so that watch mode sees the backend's files: it runs in a process of its own.
import './wgsl-backend.js';

describe('conformance', () => testBackend('./wgsl-backend.ts'));
