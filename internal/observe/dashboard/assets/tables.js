// The nodes, and a sweep's trials.

import {byId, el, meter, show, table} from './dom.js';
import {bytes, count, inOrder, number, percent, plural, title} from './format.js';
import {bestTrial, costOf, hasEnded, judgedOn, pairs, settingsOf} from './training.js';

const maxNodes = 60, maxTrials = 500;
const roles = new Map([['coordinator', 'coordinator'], ['ps', 'server'], ['worker', 'worker']]);
const busy = node => node.load / Math.max(node.cores, 1);
const chips = texts => texts.map(text => el('bdi', {class: 'chip'}, text));
let latest;

function describeCluster({nodes, partitions}) {
  const of = role => nodes.filter(n => n.role === role), copies = partitions?.replicas > 1;
  return [
    ...['worker', 'ps'].map(role => plural(of(role).length, roles.get(role)) +
      (of(role).length ? ` at ${percent(of(role).reduce((sum, n) => sum + busy(n), 0) / of(role).length)}` : '')),
    partitions && plural(partitions.total, 'partition') + (copies ? ` × ${partitions.replicas}` : ''),
    copies && partitions.single_copy > 0 && `${count(partitions.single_copy)} with one copy`,
    partitions?.moving && 'copying',
  ].filter(Boolean).join(' · ');
}

export function showNodes(view) {
  latest = view;
  const {nodes} = view.status, filter = byId('node-filter');
  byId('nodes').hidden = !nodes.length && view.ended;
  filter.hidden = nodes.length <= 12 && !filter.value;
  const matching = nodes.filter(n => [n.role, roles.get(n.role), n.addr, n.pid, ...pairs(n.labels, String)].join(' ').toLowerCase().includes(filter.value.toLowerCase()));
  // In a crowd each role gets its share of the rows, for its busiest.
  const crowded = matching.length > maxNodes;
  const shown = [...roles.keys()].flatMap(role => {
    const members = matching.filter(n => n.role === role);
    return crowded ? members.sort((a, b) => busy(b) - busy(a)).slice(0, maxNodes / 2) : members;
  });
  const labelled = shown.some(n => n.labels);
  show(byId('node-note'), nodes.length > 0 && describeCluster(view.status));
  table(byId('node-table'),
    [['Role'], ['Address', 'code'], ['Process', 'number wide'], ['Load', 'load'], ['Memory', 'number'], ['Partitions', 'number wide'], ['Traffic', 'number wide'], [labelled && 'Labels', 'wide']],
    shown.map(n => [
      roles.get(n.role), n.addr, String(n.pid),
      n.cores > 0 ? [meter(busy(n), busy(n) >= 0.9 && n.role !== 'worker' ? 'warn' : ''), `${n.load.toFixed(n.cores < 10 ? 2 : 1)} of ${n.cores}`, el('span', {class: 'wide'}, n.cores === 1 ? ' core' : ' cores')] : '–',
      n.memory_bytes > 0 ? bytes(n.memory_bytes) : '–', n.partitions && count(n.partitions), n.traffic_bytes && bytes(n.traffic_bytes), chips(pairs(n.labels, String)),
    ]));
  show(byId('node-rest'), shown.length < matching.length ? `These are the busiest of each role. Filter to see the other ${count(matching.length - shown.length)}.`
    : !shown.length && (nodes.length ? 'No node matches.' : 'None has joined.'));
}

const trialTones = new Map([['running', 'live'], ['succeeded', 'good'], ['failed', 'bad']]);
const trialOrder = ['running', 'succeeded', 'failed', 'pending'];

// A running trial has the metrics of its best epoch so far.
const metricsOf = trial => trial.metrics ?? (trial.state === 'running' && trial.training?.metrics || {});

function describeEpochs(trial) {
  const {epoch, max_epochs: limit, early_stopping: early, best_epoch: best, patience_left: left, metrics} = trial.training ?? {};
  if (!epoch) return '';
  if (!early) return hasEnded(trial) ? count(epoch) : `${count(epoch)} of ${count(limit)}`;
  return [count(epoch), metrics && `best ${count(best)}`, !hasEnded(trial) && `patience left ${count(left)}`].filter(Boolean).join(' · ');
}

export function showTrials({status}) {
  const {trials = []} = status, best = bestTrial(status);
  byId('trials').hidden = !trials.length;
  const metrics = inOrder([...new Set(trials.flatMap(t => Object.keys(metricsOf(t))))]).slice(0, 8);
  const states = [...new Set(trials.map(t => t.state))];
  show(byId('trial-note'), [
    ...states.map(state => `${count(trials.filter(t => t.state === state).length)} ${state}`),
    metrics.length > 0 && `metrics on ${judgedOn(status) ?? 'held-out'} data`,
  ].filter(Boolean).join(' · '));
  const place = t => t === best ? -2 : trialOrder.indexOf(t.state);
  const ranked = trials.map((t, i) => [t, i + 1]).sort(([a], [b]) => place(a) - place(b) || costOf(a.metrics) - costOf(b.metrics) || 0);
  table(byId('trial-table'),
    [['#', 'number tight'], ['Settings', 'settings'], ['State'], ['Epoch'], ...metrics.map(name => [title(name), 'number'])],
    ranked.slice(0, maxTrials).map(([t, n]) => [
      n,
      [chips(settingsOf(t)), t.error && el('p', {class: 'error'}, `${t.error.reason}: ${t.error.message}`)],
      el('span', {class: `tag ${trialTones.get(t.state) ?? 'idle'}`}, t === best ? el('b', {}, 'best') : t.state),
      describeEpochs(t),
      ...metrics.map(name => typeof metricsOf(t)[name] === 'number' && el(t === best ? 'b' : 'span', {}, number(metricsOf(t)[name]))),
    ]));
}

byId('node-filter').addEventListener('input', () => showNodes(latest));
