const whole = new Intl.NumberFormat('en');
const short = new Intl.NumberFormat('en', {notation: 'compact', maximumSignificantDigits: 3});
const tick = new Intl.NumberFormat('en', {notation: 'compact', maximumSignificantDigits: 6});

export const count = n => whole.format(n);
export const compact = n => short.format(n);
export const percent = share => `${Math.round(100 * share)}%`;
export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? '' : 's'}`;
export const sentence = text => text.charAt(0).toUpperCase() + text.slice(1);

const extreme = n => n !== 0 && (Math.abs(n) < 1e-3 || Math.abs(n) >= 1e15);

export function number(n) {
  if (extreme(n)) return n.toExponential(2);
  return Math.abs(n) >= 1e4 ? compact(n) : Number.isInteger(n) ? count(n) : n.toPrecision(4);
}

export const axisNumber = n => extreme(n) ? Number(n.toPrecision(6)).toExponential() : tick.format(n);

export function bytes(n) {
  const power = Math.min(Math.floor(Math.log2(Math.max(n, 1)) / 10), 5), scaled = n / 1024 ** power;
  return `${scaled.toFixed(power > 0 && scaled < 10 ? 1 : 0)} ${['B', 'KiB', 'MiB', 'GiB', 'TiB', 'PiB'][power]}`;
}

export function duration(seconds) {
  const s = Math.round(seconds), m = Math.floor(s / 60), h = Math.floor(m / 60), d = Math.floor(h / 24);
  return d ? `${count(d)}d ${h % 24}h` : h ? `${h}h ${m % 60}m` : m ? `${m}m ${s % 60}s` : `${s}s`;
}

export function stopwatch(seconds) {
  const s = Math.floor(seconds), two = n => String(n % 60).padStart(2, '0'), m = Math.floor(s / 60);
  return s < 3600 ? `${m}:${two(s)}` : `${Math.floor(m / 60)}:${two(m)}:${two(s)}`;
}

export function moment(text) {
  const time = new Date(text);
  return time.toDateString() === new Date().toDateString() ? time.toLocaleTimeString() : time.toLocaleString();
}

const titles = new Map([
  ['loss', 'Loss'], ['auc', 'AUC'], ['accuracy', 'Accuracy'], ['log_loss', 'Log loss'], ['rmse', 'RMSE'], ['calibration', 'Calibration'],
  ['normalized_entropy', 'Normalized entropy'], ['group_auc', 'Group AUC'], ['ndcg_at_20', 'NDCG@20'], ['recall_at_20', 'Recall@20'],
  ['sampled_loss', 'Sampled loss'], ['examples_per_second', 'Examples a second'],
]);

// The metric of one of several labels is called as in auc:clicked.
export function title(name) {
  const [metric, ...label] = name.split(':');
  return titles.has(metric) ? [titles.get(metric), label.join(':')].filter(Boolean).join(' · ') : name;
}

// Metrics come in the order of their titles, and a program's own after those.
const place = name => [...titles.keys()].indexOf(name.split(':')[0]) + 1 || titles.size + 1;
export const inOrder = names => names.toSorted((a, b) => place(a) - place(b));

// isStandard says whether the trainer knows a metric by that name.
export const isStandard = name => titles.has(name.split(':')[0]) && !name.endsWith('per_second');
