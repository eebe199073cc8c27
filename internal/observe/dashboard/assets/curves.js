// A chart for each tag, with a line for each run.

import {Chart} from './chart.js';
import {byId, el, show} from './dom.js';
import {count, inOrder, isStandard, number, plural, title} from './format.js';
import {lossCeiling} from './range.js';
import {bestTrial, epochName, judgedOn, lossOf, modelOf} from './training.js';

const maxCharts = 24, colors = 8;
const stages = ['train', 'validation', 'test'];
const cards = new Map();
let chosen = null, latest;

const color = i => `var(--line-${i % colors})`;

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

// savedPoint returns the point of a validation curve that scored the weights of the model, if that is known.
function savedPoint({stage, tag}, model) {
  const value = tag === 'loss' ? lossOf(model?.metrics) : model?.metrics?.[tag];
  return stage === 'validation' && Number.isFinite(value) ? [model.best_epoch * model.epoch_examples, value] : undefined;
}

// A curve's last value may be from weights that were not kept, so the legend says which value it gives.
function reading(line, model) {
  if (line.saved) return [el('b', {}, number(line.saved[1])), `at ${epochName(model.best_epoch)}`];
  return [el('b', {}, number(line.last)), ['train', 'validation'].includes(line.stage) && 'last'];
}

export function showCurves(view) {
  latest = view;
  const best = bestTrial(view.status)?.run, model = modelOf(view.status), data = judgedOn(view.status) ?? 'validation';
  // The curves of held-out rows are recorded as "validation" too.
  const named = run => run.replace(/(?<=^|\/)validation$/, data);
  const all = view.history.series.filter(s => s.points.length).map(parted), filter = byId('curve-filter');
  const groups = [...new Set(all.map(s => s.group))], runs = [...new Set([...stages, ...all.map(s => s.run)])];
  const grouped = groups.length > 1 && all.some(s => s.group && s.stage);
  // Colors repeat among many trials, so the best has one of its own.
  const colorOf = group => group === best ? 'var(--text)' : color(groups.indexOf(group));
  const matching = all.filter(s => `${s.run}/${s.tag}`.toLowerCase().includes(filter.value.toLowerCase()));
  // The summary has the test's results, which alone make no curve.
  const curves = matching.filter(s => s.stage !== 'test' || s.points.length > 1 || !isStandard(s.tag));
  const tags = inOrder([...new Set(curves.map(s => s.tag))]);
  const shown = tags.slice(0, maxCharts), charts = byId('charts');
  filter.hidden = all.length <= 12 && !filter.value;
  if (shown.length !== charts.children.length || shown.some((tag, i) => card(tag).node !== charts.children[i])) {
    charts.replaceChildren(...shown.map(tag => card(tag).node));
  }
  charts.dataset.count = shown.length;
  const inFocus = s => chosen === null || s.group === chosen;
  const end = Math.max(0, ...matching.filter(s => s.stage).map(s => s.points.at(-1)[0]));
  for (const tag of shown) {
    const series = matching.filter(s => s.tag === tag), mixed = series.some(s => s.stage === 'train') && series.some(s => s.stage !== 'train');
    const lines = series.map(s => ({
      ...s, label: named(s.run),
      color: grouped ? colorOf(s.group) : color(runs.indexOf(s.run) - (all.some(s => s.stage) ? 0 : stages.length)),
      dashed: grouped && mixed && s.stage === 'train', faint: !inFocus(s), bold: grouped && s.group === (chosen ?? best),
      saved: s.group === (best ?? '') ? savedPoint(s, model) : undefined,
    })).sort((a, b) => a.bold - b.bold);
    const ceiling = /loss$/.test(tag) && chosen === null ? lossCeiling(lines) : Infinity;
    const runaways = new Set(lines.filter(line => line.points.some(([, value]) => value > ceiling)).map(line => line.group)).size;
    // The trainer's charts share one axis, which a program's own need not.
    const sharesAxis = series.every(s => s.stage) && isStandard(tag);
    card(tag).chart.update(lines, {ceiling, fromZero: tag.endsWith('per_second'), end: sharesAxis ? end : 0});
    show(card(tag).legend, grouped
      ? stages.filter(stage => series.some(s => s.stage === stage))
        .map(stage => key({stage, dashed: mixed && stage === 'train', color: 'var(--quiet)'}, named(stage)))
      : lines.slice(0, colors).map(line => key(line, el('bdi', {}, line.label), ...reading(line, model))),
    runaways > 0 && el('span', {class: 'key'}, `▲ ${plural(runaways, 'run')} above the chart`));
  }
  const bestFirst = [...groups].sort((a, b) => (b === best) - (a === best));
  show(byId('runs'), grouped && bestFirst.map(group => matching.some(s => s.group === group) &&
    el('button', {'data-group': group, 'aria-pressed': group === chosen},
      key({color: colorOf(group)}, group === best && el('b', {}, 'best'), el('bdi', {}, group || 'job')))));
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
