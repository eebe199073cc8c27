// Progress, the main figures, and where the time goes.

import {byId, el, meter, show} from './dom.js';
import {followingFigures, followingProgress} from './following.js';
import {compact, count, duration, inOrder, number, percent, plural, sentence, title} from './format.js';
import {bestTrial, epochName, hasEnded, knownTotal, modelOf, settingsOf, stopsEarly} from './training.js';

// recentRate averages the last half minute, leaving out the start and the pauses of restarts.
function recentRate({throughput: {points}, elapsed_s: now}) {
  const recent = points.filter(([at, rate], i) => rate > 0 && (at >= 1000 * (now - 30) || i === points.length - 1));
  return recent.reduce((sum, [, rate]) => sum + rate, 0) / recent.length || 0;
}

// progressOf returns a headline, its detail, and the share that is done if there is one to tell.
function progressOf(status, live = true) {
  if (status.following) return followingProgress(status, live && status.state === 'running');
  const {state, training, trials = [], progress: {examples_applied: applied}} = status, total = knownTotal(status);
  const examples = `${count(applied)} examples`;
  if (total > 0) {
    const share = Math.min(applied / total, 1);
    return {headline: `${Math.floor(100 * share)}%`, detail: `${count(applied)} of ${count(total)} examples`, share};
  }
  if (trials.length) {
    const ended = trials.filter(hasEnded).length;
    return {headline: `${count(ended)} of ${plural(trials.length, 'trial')}`, detail: `ended; ${examples}`, share: ended / trials.length};
  }
  if (!stopsEarly(status)) {
    return applied > 0 ? {headline: compact(applied), detail: 'examples'} : {detail: 'No progress has been reported'};
  }
  const {epoch, max_epochs: limit} = training;
  if (state === 'succeeded') {
    return {headline: plural(epoch, 'epoch'), detail: `${epoch < limit ? 'stopped early' : 'the limit'}; ${examples}`};
  }
  const done = Math.min(Math.max(applied - (epoch - 1) * training.epoch_examples, 0), training.epoch_examples);
  const rule = `stops when the patience runs out, and at the latest after epoch ${count(limit)}`;
  return {headline: `Epoch ${count(epoch)}`, detail: `${count(done)} of its ${count(training.epoch_examples)} examples; ${rule}`};
}

// briefProgress is for the tab's title, and is false if there is nothing to tell.
export const briefProgress = status => (knownTotal(status) > 0 || stopsEarly(status) || 'following' in status) && progressOf(status).headline;

const figure = (name, value, kind = '') => el('div', {class: kind}, el('dt', {}, name), el('dd', {}, value));

function stoppingFigures({state, training}) {
  const finished = state === 'succeeded';
  return training?.early_stopping ? [
    figure(finished ? 'Best epoch' : 'Best epoch so far', training.metrics ? count(training.best_epoch) : '–'),
    !finished && figure('Patience left', `${count(training.patience_left)} of ${plural(training.patience, 'epoch')}`),
  ] : [];
}

function results(heading, metrics, notes = []) {
  const figures = inOrder(Object.keys(metrics ?? {})).slice(0, 24).map(name => figure(title(name), number(metrics[name]), 'result'));
  return figures.length + notes.length > 0 &&
    el('div', {}, el('h3', {}, heading), el('dl', {}, figures), notes.map(note => el('p', {class: 'quiet'}, sentence(note))));
}

// showResults shows the figures of the weights that make the model, each under the name of its data.
function showResults({status, history}) {
  const best = bestTrial(status), model = modelOf(status), finished = status.state === 'succeeded';
  const weights = `${finished ? 'the saved model, from ' : ''}${epochName(model?.best_epoch)}`;
  const rows = {random: ' · random rows', latest: ` · the latest rows by ${model?.time_column}`}[model?.hold_out] ?? '';
  // A program may report metrics of any data.
  const tested = model || history.series.some(s => s.run.split('/').at(-1) === 'test');
  show(byId('results'),
    best && el('div', {id: 'best-trial'}, el('h3', {}, finished ? 'Best trial' : 'Best trial so far'),
      el('p', {}, el('strong', {}, `#${status.trials.indexOf(best) + 1}`), settingsOf(best).map(text => el('bdi', {class: 'chip'}, text)))),
    model?.data ? results(`${sentence(model.data)} data · ${weights}${rows}`, model.metrics, model.metric_notes)
      : results('Held-out data', best?.metrics),
    status.following && results(`The last ${plural(status.following.metric_rows, 'row')} · scored before they were trained on`, status.following.metrics),
    results(tested ? 'Test data · the saved model' : 'Reported by the program', status.metrics, status.metric_notes));
}

export function showSummary(view) {
  const {status, history, ended, live} = view, {examples_applied: applied, bad_rows: bad} = status.progress, total = knownTotal(status);
  const {headline, detail, share} = progressOf(status, live), tone = {succeeded: 'good', failed: 'bad'}[status.state] ?? (live ? '' : 'idle');
  show(byId('progress'),
    el('div', {class: 'headline'},
      el('strong', {}, headline || sentence(status.state)),
      el('span', {class: 'quiet'}, detail, bad > 0 && `; ${plural(bad, 'bad row')} skipped`)),
    share !== undefined && meter(share, tone));

  const rate = recentRate(history), moving = live && status.state === 'running' && rate > 0;
  const timeLeft = moving && history.throughput.last > 0 ? duration(Math.max(total - applied, 0) / rate) : '–';
  show(byId('figures'),
    stoppingFigures(status),
    status.following && followingFigures(status, live && status.state === 'running').map(([name, value]) => figure(name, value)),
    !ended && total > 0 && figure('Time left', timeLeft),
    !ended && (total > 0 || applied > 0) && figure('Examples a second', moving ? compact(history.throughput.last) : '–'),
    figure(ended ? 'Ran for' : 'Running for', duration(history.elapsed_s)),
    figure('Restarts', count(status.restarts)),
    !ended && figure('Checkpoints', count(history.counts.checkpoint ?? 0)));
  showResults(view);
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
