"""The report's CSS. It is a module so that it also travels in a zip given to `--py-files`."""

from sparkboost.report.style import BLUE, GRID, INK, MUTED, ORANGE

STYLESHEET = (
    f":root {{ --ink: {INK}; --muted: {MUTED}; --line: {GRID}; --accent: {BLUE}; "
    f"--alert: {ORANGE}; }}"
    """
* { box-sizing: border-box; margin: 0; }
body { background: #f5f6f9; color: var(--ink); font: 15px/1.45 system-ui, sans-serif; }
main { max-width: 1200px; margin: auto; padding: 28px 20px 48px; display: grid; gap: 16px; }
main > * { min-width: 0; }
h1 { font-size: 28px; line-height: 1.2; overflow-wrap: anywhere; }
h2 { font-size: 16px; }
h3, figcaption { font-size: 13px; font-weight: 600; overflow-wrap: anywhere; }
h3 { margin-top: 16px; }
dt, section p, .provenance { color: var(--muted); font-size: 13px; }
dd, td { font-variant-numeric: tabular-nums; overflow-wrap: anywhere; }
header p { color: var(--accent); font-size: 13px; font-weight: 600; }
header dl { display: flex; flex-wrap: wrap; gap: 8px 32px; margin-top: 14px; }
section, .tiles div { background: white; border: 1px solid var(--line); border-radius: 10px; }
.tiles { display: grid; grid-template-columns: repeat(auto-fit, minmax(150px, 1fr)); gap: 16px; }
.tiles div { padding: 12px 18px; }
.tiles dd { font-size: 26px; font-weight: 600; }
.tiles small { display: block; color: var(--muted); font-size: 13px; font-weight: normal; }
.tiles .baseline { color: var(--ink); font-size: 15px; margin-bottom: 2px; }
.tiles b { color: #b4460a; font-weight: 600; }
.provenance { padding: 0 4px; font-size: 14px; }
.warnings { border-color: var(--alert); background: #fff8f3; }
.warnings ul { margin-top: 6px; padding-left: 20px; font-size: 14px; overflow-wrap: anywhere; }
.warnings li + li { margin-top: 4px; }
.brief { display: flex; flex-wrap: wrap; align-items: baseline; gap: 0 16px; padding: 10px 18px; }
.curves, .dependence { display: grid; gap: 0 24px; }
.curves { grid-template-columns: repeat(auto-fit, minmax(min(100%, 380px), 1fr)); }
.dependence { grid-template-columns: repeat(auto-fill, minmax(min(100%, 300px), 1fr)); }
figcaption { margin-top: 14px; text-align: center; }
figure img { margin-top: 0; }
.scrolls { overflow-x: auto; }
.columns, .versions, .scores { width: 100%; margin-top: 8px; border-collapse: collapse;
  font-size: 13px; table-layout: fixed; }
.scores { table-layout: auto; }
.scores td + td { white-space: nowrap; }
.scores td:first-child { min-width: 7em; }
:is(.columns, .versions, .scores) :is(th, td) { padding: 4px 8px 4px 0;
  border-bottom: 1px solid var(--line); text-align: left; vertical-align: top; }
thead th { color: var(--muted); font-weight: normal; }
.columns th:nth-child(2) { width: 27%; }
.columns tr > :nth-child(n+3) { width: 56px; padding-right: 0; text-align: right; }
summary { margin-top: 8px; color: var(--accent); font-size: 13px; cursor: pointer; }
.row { display: flex; flex-wrap: wrap; gap: 16px; }
section { flex: 1 1 320px; min-width: 0; padding: 16px 18px; break-inside: avoid; }
section.wide { flex: 2 1 520px; }
img { display: block; width: 100%; margin: 8px auto 0; }
.parameters { columns: 250px; column-gap: 32px; margin-top: 8px; }
.parameters div { display: flex; justify-content: space-between; gap: 16px; padding: 4px 0;
  border-bottom: 1px solid var(--line); break-inside: avoid; }
.parameters dt { flex: none; }
.parameters dd { font-size: 13px; text-align: right; }
.long { columns: auto; margin-top: 0; }
.long dd { text-align: left; flex: 1; }
.times { width: 100%; margin-top: 8px; border-spacing: 0 10px; font-size: 13px; }
.times th { font-weight: normal; text-align: left; white-space: nowrap; }
.times td { padding-left: 14px; text-align: right; white-space: nowrap; }
.times td:last-child { width: 100%; }
.times div { height: 14px; min-width: 2px; border-radius: 3px; background: var(--accent); }
@media (max-width: 600px) {
  main { padding: 20px 8px; gap: 10px; }
  .row, .tiles { gap: 10px; }
  header dl { gap: 8px 20px; }
  section, .brief, .tiles div { padding: 12px 10px; }
  .long div { display: block; }
}
"""
)
