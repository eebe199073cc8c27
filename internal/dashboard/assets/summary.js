// Progress, the main figures, and where the time goes.

import {byId, el, meter, show} from './dom.js';
import {compact, count, duration, number, percent, plural, sentence, title} from './format.js';

// recentRate averages the last half minute, leaving out the start and the pauses of restarts.
function recentRate({throughput: {points}, elapsed_s: now}) {
  const recent = points.filter(([at, rate], i) => rate > 0 && (at >= 1000 * (now - 30) || i === points.length - 1));
  return recent.reduce((sum, [, rate]) => sum + rate, 0) / recent.length || 0;
}

export function showSummary({status, history, ended, live}) {
  const {examples_applied: applied, examples_total: total, bad_rows: bad} = status.progress;
  const share = Math.min(applied / total, 1), tone = {succeeded: 'good', failed: 'bad'}[status.state] ?? (live ? '' : 'idle');
  show(byId('progress'),
    el('div', {class: 'headline'},
      el('strong', {}, total > 0 ? `${Math.floor(100 * share)}%` : applied > 0 ? compact(applied) : sentence(status.state)),
      el('span', {class: 'quiet'}, total > 0 ? `${count(applied)} of ${count(total)} examples` : applied > 0 ? 'examples' : 'No progress has been reported',
        bad > 0 && `; ${plural(bad, 'bad row')} skipped`)),
    total > 0 && meter(share, tone));

  const running = live && status.state === 'running', rate = recentRate(history), counted = total > 0 || applied > 0;
  const figures = [
    !ended && total > 0 && ['Time left', running && rate > 0 && history.throughput.last > 0 ? duration(Math.max(total - applied, 0) / rate) : '–'],
    !ended && counted && ['Examples a second', running && rate > 0 ? compact(history.throughput.last) : '–'],
    [ended ? 'Ran for' : 'Running for', duration(history.elapsed_s)],
    ['Restarts', count(status.restarts)],
    !ended && ['Checkpoints', count(history.counts.checkpoint ?? 0)],
    ...Object.entries(status.metrics ?? {}).slice(0, 12).map(([name, value]) => [title(name), number(value), 'result']),
  ];
  show(byId('figures'), figures.filter(Boolean).map(([name, value, kind = '']) => el('div', {class: kind}, el('dt', {}, name), el('dd', {}, value))));
}

const phases = [['reading', 3], ['pulling', 1], ['computing', 0], ['pushing', 2]];

export function showTime({spent, advice, ended}) {
  const total = Object.values(spent).reduce((a, b) => a + b);
  const parts = phases.map(([name, color]) => ({name, share: spent[`${name}_s`] / total, color: `var(--line-${color})`}));
  show(byId('time-span'), total > 0 && (ended ? 'whole job' : 'lately'));
  show(byId('spent'), total > 0 ? [
    el('div', {class: 'stack'}, parts.map(({share, color}) => share >= 0.002 && el('span', {style: {'flex-grow': (100 * share).toFixed(1), color}}))),
    el('ul', {class: 'phases'}, parts.map(({name, share, color}) => el('li', {}, el('i', {style: {color}}), sentence(name), el('b', {}, percent(share))))),
    advice && el('div', {id: 'advice'}, el('span', {class: 'quiet'}, 'To go faster'), el('strong', {}, advice.verdict), el('p', {}, advice.reason)),
  ] : el('p', {class: 'quiet'}, ended ? 'No time was measured.' : 'Nothing has been measured yet.'));
}
