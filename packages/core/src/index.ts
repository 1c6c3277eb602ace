export { BackendAbsent, UsageError } from '@opdiff/harness/errors';
export type { Finding, Report, Result } from '@opdiff/harness/report';
export type { Config } from './config.ts';
export { defineBackend } from './define-backend.ts';
