export { BackendAbsent, UsageError } from '@opdiff/harness/errors';
export type { Finding, Report, Result } from '@opdiff/harness/report';
export { defineBackend } from './define-backend.ts';
