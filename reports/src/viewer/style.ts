const COLOURS = `
:root {
  color-scheme: light dark;
  --page: light-dark(#f5f6f8, #0f1217);
  --card: light-dark(#ffffff, #181c23);
  --line: light-dark(#dde1e7, #2d333d);
  --text: light-dark(#1b2028, #e4e8ee);
  --faint: light-dark(#596272, #9ba5b4);
  --focus: light-dark(#1a5fd0, #7ab0ff);
  --mono: ui-monospace, SFMono-Regular, Menlo, Consolas, 'DejaVu Sans Mono', monospace;
}
.pass { --tone: light-dark(#0f6e4f, #5fd3a7); }
.fail, .edge-fail { --tone: light-dark(#b8261b, #ff8f85); }
.error, .edge-error { --tone: light-dark(#8b2fb3, #dba2f7); }
.skip, .absent { --tone: light-dark(#7d5600, #e6be5c); }
.known, .edge-known { --tone: light-dark(#1a5fa8, #8cbcf5); }
.pass, .fail, .error, .skip, .known { color: var(--tone); }
.heat-0 { --heat: light-dark(#edf0f4, #232933); }
.heat-1 { --heat: light-dark(#c9dcee, #2c405a); }
.heat-2 { --heat: light-dark(#e8742c, #d9603a); }
.heat-3 { --heat: light-dark(#c22b1d, #ff9560); }
.heat-4 { --heat: light-dark(#6e0d24, #ffd9a0); }
[class^='heat-'] { fill: var(--heat); background: var(--heat); }
`;

const PAGE = `
* { box-sizing: border-box; }
body {
  max-width: 1320px; margin: 0 auto; padding: 20px 24px 64px;
  background: var(--page); color: var(--text); font: 14px/1.45 system-ui, sans-serif; overflow-wrap: anywhere;
}
h1, h2, h3, p, ul, dl, dd, figure { margin: 0; padding: 0; }
h1 { font-size: 24px; display: flex; gap: 12px; align-items: center; }
h1 .badge { font-size: 15px; padding: 3px 12px; }
h2 { font-size: 16px; margin: 22px 0 8px; }
h3 { font-size: 15px; margin-bottom: 10px; }
ul { list-style: none; }
code { font: 12.5px/1.45 var(--mono); }
button, input, select { font: inherit; color: inherit; }
button, summary { cursor: pointer; }
:focus-visible { outline: 2px solid var(--focus); outline-offset: 2px; }
.title { display: flex; flex-wrap: wrap; gap: 6px 16px; align-items: center; }
.title p { flex: 1; min-width: 200px; font-size: 15px; }
.backends { display: flex; flex-wrap: wrap; gap: 6px; margin: 12px 0 8px; }
.backends li { padding: 3px 10px; border: 1px solid var(--line); border-radius: 6px; background: var(--card); }
.backends span, .remark, summary, output, dt, thead, label span { color: var(--faint); font-size: 13px; }
.backends .absent { border: 1px dashed var(--tone); }
.backends .absent span { color: var(--tone); }
.remark, dd, .lines span { white-space: pre-wrap; }
.card { background: var(--card); border: 1px solid var(--line); border-radius: 8px; }
.empty { margin-top: 20px; padding: 32px; text-align: center; }
.badge { padding: 1px 8px; border-radius: 99px; font-size: 12px; font-weight: 600; }
.badge, .lines .badge { white-space: nowrap; }
.badge, .cell { background: color-mix(in srgb, var(--tone) 11%, transparent); }
.action, input, select { padding: 4px 10px; border: 1px solid var(--line); border-radius: 6px; background: var(--card); }
.action { white-space: nowrap; }
.action:hover { border-color: var(--faint); }
.card > .action, .results > .action { margin: 8px 12px; }
.filters { display: flex; flex-wrap: wrap; gap: 8px 16px; align-items: center; padding: 10px 0; background: var(--page); }
.filters { position: sticky; top: 0; z-index: 2; margin: 6px 0 -12px; }
.filters label { display: flex; gap: 6px; align-items: center; white-space: nowrap; }
.filters input { width: 240px; }
.filters select { max-width: 240px; }
.filters output { margin-left: auto; }
.lines li { display: flex; gap: 10px; align-items: baseline; padding: 7px 14px; }
.lines li + li { border-top: 1px solid var(--line); }
`;

const FINDINGS = `
.finding { display: flex; flex-wrap: wrap; gap: 12px 28px; margin-bottom: 10px; padding: 14px 18px; }
.finding { border-left: 4px solid var(--tone); }
.finding > div { flex: 1 1 440px; min-width: 0; }
dl { display: grid; grid-template-columns: 96px 1fr; gap: 3px 12px; align-items: baseline; }
dd { max-height: 16em; overflow: auto; }
.diagnosis { font-weight: 600; }
.command { display: flex; gap: 10px; align-items: center; margin-top: 10px; padding: 6px 6px 6px 10px; }
.command { border-radius: 6px; background: var(--page); }
.command code { flex: 1; }
.finding > aside { flex: 0 1 480px; min-width: 0; display: grid; gap: 14px; align-content: start; }
.heat-map { max-width: 440px; }
.elements { overflow-x: auto; white-space: nowrap; }
.elements tbody { font: 12px var(--mono); }
.elements th, .elements td { padding: 2px 8px 2px 4px; }
.elements .worst { font-weight: 700; background: color-mix(in srgb, var(--tone) 11%, transparent); }
figcaption { margin-bottom: 8px; font-size: 13px; }
svg { display: block; width: 100%; overflow: visible; }
svg text { fill: var(--faint); font-size: 11.5px; }
.legend { display: flex; flex-wrap: wrap; gap: 2px 12px; justify-content: end; color: var(--faint); font-size: 11.5px; }
.legend i { display: inline-block; width: 10px; height: 10px; margin-right: 4px; forced-color-adjust: none; }
`;

const EXPLORER = `
.explorer { display: flex; flex-wrap: wrap; gap: 12px; align-items: start; }
.matrix { flex: 1 1 auto; max-width: 100%; overflow-x: auto; padding: 4px 10px 10px; }
.panel { flex: 1 1 440px; min-width: 0; position: sticky; top: 56px; padding: 14px 18px; }
.stacked > * { flex-basis: 100%; position: static; }
.parts { display: flex; flex-wrap: wrap; gap: 4px 32px; align-items: start; }
.parts > * { flex: 1 1 440px; min-width: 0; }
table { width: 100%; border-collapse: collapse; }
th { padding: 5px 8px 5px 4px; text-align: left; font-weight: 500; }
thead th { overflow-wrap: normal; }
.matrix tbody th { padding-block: 0; font: 12.5px var(--mono); overflow-wrap: normal; }
.matrix td { padding: 2px; }
.cell { display: flex; gap: 10px; justify-content: space-between; align-items: baseline; width: 100%; padding: 2px 8px; }
.cell { border: 2px solid transparent; border-radius: 5px; font-size: 13px; white-space: nowrap; scroll-margin: 60px; }
.cell.pass { background: color-mix(in srgb, var(--tone) 6%, transparent); }
.cell.fail, .cell.error { font-weight: 700; }
.cell small, .figure { color: var(--faint); font-weight: 400; font-variant-numeric: tabular-nums; white-space: nowrap; }
.cell:hover { border-color: var(--line); }
.cell[aria-pressed='true'] { border-color: var(--tone); }
.chart { max-width: 620px; margin-bottom: 10px; }
.key { float: right; color: var(--faint); white-space: pre; }
.rule { stroke: var(--line); }
.bound { stroke: var(--text); stroke-dasharray: 5 4; }
.flag { stroke: var(--text); stroke-width: 1.5; }
svg .strong { fill: var(--text); font-weight: 600; stroke: var(--card); stroke-width: 4; paint-order: stroke; }
.trace { fill: none; stroke: var(--faint); opacity: 0.35; }
.dots { stroke: light-dark(#0f6e4f, #5fd3a7); stroke-width: 6; stroke-linecap: round; opacity: 0.75; }
.crosses { stroke: light-dark(#b8261b, #ff8f85); stroke-width: 1.8; stroke-linecap: round; }
.stacked .results { max-height: 290px; }
.results { max-height: 380px; overflow: auto; }
.results td { padding: 5px 8px 5px 4px; border-top: 1px solid var(--line); vertical-align: baseline; }
.results td:nth-child(2) { width: 100%; }
.measure { margin: 8px 0; }
.bar { position: relative; height: 8px; margin: 7px 0; border-radius: 2px; background: var(--line); }
.bar i { display: block; height: 100%; border-radius: 2px; background: var(--tone); forced-color-adjust: none; }
.bar b { position: absolute; top: -4px; height: 16px; border-left: 2px solid var(--text); }
`;

export const STYLE = COLOURS + PAGE + FINDINGS + EXPLORER;
