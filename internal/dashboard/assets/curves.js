// A chart for each tag, with a line for each run.

import {Chart} from './chart.js';
import {byId, el, show} from './dom.js';
import {count, number, title} from './format.js';

const maxCharts = 24, colors = 8;
const stages = ['train', 'validation', 'test'];
const leading = ['loss', 'auc', 'accuracy'];
const cards = new Map();
let chosen = null, latest;

const color = i => `var(--line-${i % colors})`;
const rank = (order, item) => (order.indexOf(item) + 1 || order.length + 1);

// Runs such as A/train and A/validation belong together, as those of a trial do.
function parted(series) {
  const parts = series.run.split('/'), stage = stages.includes(parts.at(-1)) ? parts.pop() : '';
  return {...series, group: parts.join('/'), stage};
}

function card(tag) {
  if (!cards.has(tag)) {
    const chart = new Chart(`${title(tag)} by step`), legend = el('div', {class: 'legend'});
    cards.set(tag, {chart, legend, node: el('figure', {class: 'card'}, el('figcaption', {}, el('h3', {}, title(tag)), legend), chart.node)});
  }
  return cards.get(tag);
}

const key = (line, ...text) => el('span', {class: 'key'}, el('i', {class: line.dashed ? 'dashed' : line.stage === 'test' ? 'dot' : '', style: {color: line.color}}), text);

export function showCurves(view) {
  latest = view;
  const all = view.history.series.filter(s => s.points.length).map(parted), filter = byId('curve-filter');
  const groups = [...new Set(all.map(s => s.group))], runs = [...new Set([...stages, ...all.map(s => s.run)])];
  const grouped = groups.length > 1 && all.some(s => s.group && s.stage);
  const matching = all.filter(s => `${s.run}/${s.tag}`.toLowerCase().includes(filter.value.toLowerCase()));
  // The summary has the test's results, which alone make no curve.
  const tags = [...new Set(matching.filter(s => s.stage !== 'test' || s.points.length > 1 || !leading.includes(s.tag)).map(s => s.tag))]
    .sort((a, b) => rank(leading, a) - rank(leading, b));
  const shown = tags.slice(0, maxCharts), charts = byId('charts');
  filter.hidden = all.length <= 12 && !filter.value;
  if (shown.length !== charts.children.length || shown.some((tag, i) => card(tag).node !== charts.children[i])) {
    charts.replaceChildren(...shown.map(tag => card(tag).node));
  }
  charts.dataset.count = shown.length;
  const end = Math.max(0, ...matching.filter(s => s.stage).map(s => s.points.at(-1)[0]));
  for (const tag of shown) {
    const series = matching.filter(s => s.tag === tag), mixed = series.some(s => s.stage === 'train') && series.some(s => s.stage !== 'train');
    const lines = series.map(s => ({
      ...s, label: s.run, color: color(grouped ? groups.indexOf(s.group) : runs.indexOf(s.run) - (all.some(s => s.stage) ? 0 : stages.length)),
      dashed: grouped && mixed && s.stage === 'train', faint: chosen !== null && s.group !== chosen,
    }));
    // The trainer's charts share one axis, which a program's own need not.
    card(tag).chart.update(lines, {fromZero: tag.endsWith('per_second'), end: series.every(s => s.stage) && leading.includes(tag) ? end : 0});
    show(card(tag).legend, grouped
      ? stages.filter(stage => series.some(s => s.stage === stage)).map(stage => key({stage, dashed: mixed && stage === 'train', color: 'var(--quiet)'}, stage))
      : lines.slice(0, colors).map(line => key(line, el('bdi', {}, line.label), el('b', {}, number(line.last)))));
  }
  show(byId('runs'), grouped && groups.map((group, i) => matching.some(s => s.group === group) &&
    el('button', {'data-group': group, 'aria-pressed': group === chosen}, key({color: color(i)}, el('bdi', {}, group || 'job')))));
  show(byId('curve-note'), tags.length > maxCharts ? `${count(tags.length - maxCharts)} more charts match. Filter to see them.`
    : tags.length ? '' : all.length ? 'No curve matches.'
    : view.ended ? 'This job recorded no curves.' : 'No curves yet. The trainer draws them as it trains, and a program draws its own with job.Record.');
}

byId('curve-filter').addEventListener('input', () => showCurves(latest));
byId('runs').addEventListener('click', event => {
  const group = event.target.closest('button')?.dataset.group ?? null;
  chosen = group === chosen ? null : group;
  showCurves(latest);
});
