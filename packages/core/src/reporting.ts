export { renderTerminal } from '@opdiff/reports/terminal';
export { visible } from '@opdiff/reports/words';
export { checkReportPaths, type ReportPaths, writeReports } from '@opdiff/reports/write';
