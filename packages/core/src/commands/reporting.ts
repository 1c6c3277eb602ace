export { renderTerminal } from '@opdiff/reports/terminal';
export { type ReportPaths, writeReports } from '@opdiff/reports/write';
export { type CommandFiles, checkFiles } from './command-files.ts';
