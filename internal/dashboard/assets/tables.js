// The nodes, and a sweep's trials.

import {byId, el, meter, show, table} from './dom.js';
import {bytes, count, number, percent, plural, title} from './format.js';

const maxNodes = 60, maxTrials = 500;
const roles = new Map([['coordinator', 'coordinator'], ['ps', 'server'], ['worker', 'worker']]);
const busy = node => node.load / Math.max(node.cores, 1);
const pairs = (object, text) => Object.entries(object ?? {}).map(([key, value]) => `${key}=${text(value)}`);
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
const lossOf = trial => trial.metrics?.log_loss ?? trial.metrics?.rmse ?? Infinity;

export function showTrials({status: {trials = []}}) {
  byId('trials').hidden = !trials.length;
  const metrics = [...new Set(trials.flatMap(t => Object.keys(t.metrics ?? {})))].slice(0, 8);
  const best = trials.reduce((best, t) => lossOf(t) < lossOf(best) ? t : best, {});
  const states = [...new Set(trials.map(t => t.state))];
  show(byId('trial-note'), states.map(state => `${count(trials.filter(t => t.state === state).length)} ${state}`).join(' · '));
  table(byId('trial-table'), [['#', 'number tight'], ['Settings', 'settings'], ['State'], ...metrics.map(name => [title(name), 'number'])],
    trials.flatMap((t, i) => i < maxTrials || t === best || t.state === 'running' ? [[
      i + 1,
      [chips(pairs(t.params, value => typeof value === 'string' ? value : JSON.stringify(value))), t.error && el('p', {class: 'error'}, `${t.error.reason}: ${t.error.message}`)],
      el('span', {class: `tag ${trialTones.get(t.state) ?? 'idle'}`}, t === best ? el('b', {}, 'best') : t.state),
      ...metrics.map(name => typeof t.metrics?.[name] === 'number' && el(t === best ? 'b' : 'span', {}, number(t.metrics[name]))),
    ]] : []));
}

byId('node-filter').addEventListener('input', () => showNodes(latest));
