// Throughput over the job's running time, with its faults, restarts and checkpoints.

import {Chart} from './chart.js';
import {byId, el, show} from './dom.js';
import {count, moment, sentence, stopwatch} from './format.js';

const tones = new Map([
  ['restart', 'warn'], ['restarting', 'warn'], ['resumed', 'warn'], ['promoted', 'warn'], ['checkpoint', 'good'], ['succeeded', 'good'],
]);
const toneOf = kind => tones.get(kind) ?? (/lost|failed/.test(kind) ? 'bad' : 'idle');
const isFault = event => ['bad', 'warn'].includes(toneOf(event.kind));
// A restart is one mark, though it has several events.
const isMarked = event => toneOf(event.kind) !== 'idle' && !['restarting', 'resumed'].includes(event.kind);
const titleOf = event => sentence(event.kind.replaceAll('_', ' '));

const chart = new Chart('Examples a second, and events, by running time');
let latest;

// gathered makes one entry of nodes that join together, and of checkpoints in a row.
function gathered(events) {
  const entries = [];
  for (const event of events) {
    const last = entries.at(-1);
    if (event.kind === 'joined' && last?.kind === 'joined' && event.elapsed_s - last.elapsed_s < 5) last.together++;
    else if (event.kind === 'checkpoint' && last?.kind === 'checkpoint') Object.assign(last, event, {together: last.together + 1});
    else entries.push({...event, together: 1});
  }
  return entries;
}

function messageOf({kind, message, together}) {
  if (together === 1) return message;
  return kind === 'joined' ? `${count(together)} nodes joined` : `${message} (the latest of ${count(together)})`;
}

export function showTimeline(view) {
  latest = view;
  const {events, counts, throughput, elapsed_s: end} = view.history;
  const points = throughput.points.map(([at, rate]) => [at / 1000, rate]);
  byId('throughput').classList.toggle('flat', !points.length);
  show(byId('timeline-unit'), points.length > 0 && 'examples a second');
  chart.update([{points, label: 'examples a second', color: 'var(--line-0)'}], {
    fromZero: true, area: true, end, clock: stopwatch,
    marks: events.filter(isMarked).map(e => ({x: e.elapsed_s, tone: toneOf(e.kind), tall: isFault(e), title: titleOf(e), label: e.message}))
      .sort((a, b) => (a.tone === 'bad') - (b.tone === 'bad')),
  });
  const listed = gathered(events.filter(e => !byId('only-faults').checked || isFault(e))).reverse();
  const dropped = Object.values(counts).reduce((a, b) => a + b, 0) - events.length;
  show(byId('events'),
    listed.map(e => el('li', {'data-kind': e.kind},
      el('time', {datetime: e.time, title: moment(e.time)}, stopwatch(e.elapsed_s)),
      el('span', {class: `tag ${toneOf(e.kind)}`}, titleOf(e)), el('bdi', {}, messageOf(e)))),
    !listed.length && el('li', {class: 'quiet remark'}, 'None.'),
    dropped > 0 && el('li', {class: 'quiet remark'}, `${count(dropped)} older events of the commonest kinds were dropped.`));
}

byId('throughput').append(chart.node);
byId('only-faults').addEventListener('change', () => showTimeline(latest));
