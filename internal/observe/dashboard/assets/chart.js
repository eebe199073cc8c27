import {el, svg} from './dom.js';
import {axisNumber, count, number} from './format.js';

const margin = {top: 10, right: 12, bottom: 22};
// A dot at the edge of the plot has this much room.
const overhang = 4;
const clockSteps = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 21600, 43200, 86400];

function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return power * ([1, 2, 5].find(m => m * power >= least) ?? 10);
}

function ticks([low, high], step) {
  const first = Math.ceil(low / step - 1e-9), last = Math.floor(high / step + 1e-9);
  return Array.from({length: Math.min(Math.max(last - first + 1, 0), 50)}, (_, i) => (first + i) * step + 0);
}

function extent(lines, axis, ...included) {
  let low = Math.min(...included), high = Math.max(...included);
  for (const line of lines) {
    for (const point of line.points) [low, high] = [Math.min(low, point[axis]), Math.max(high, point[axis])];
  }
  if (low > high) return [0, 1];
  const room = Math.abs(high) / 100 || 1;
  return high - low > room / 1e4 ? [low, high] : [low && low - room, high + room];
}

// scaled returns the lines and points that set the scale of y.
function scaled(lines, ceiling) {
  const focused = lines.filter(line => !line.faint);
  return (focused.length ? focused : lines).map(line => ({points: line.points.filter(([, value]) => value <= ceiling)}));
}

// Browsers misdraw lines to points that are very far outside the picture.
const nearby = pixels => Math.min(Math.max(pixels, -1e4), 1e4);

// Chart draws lines of [x, y] points, and names the one nearest to the pointer.
//
// A line has a label, a color and points. It may be dashed, bold or faint, and have a saved point, which gets a ring.
// The scale of y is that of the lines that are not faint. Options are fromZero, area, ceiling (of y),
// end (of x), clock (a formatter, which makes x seconds), and marks: events with an x, a tone and a label.
export class Chart {
  node = el('div', {class: 'chart'});
  #picture = svg('svg', {role: 'img'});
  #tip = el('div', {class: 'tip', hidden: ''});
  #spot = el('span', {class: 'spot', hidden: ''});
  #lines = [];
  #options = {};
  #scale;
  #pointer;

  constructor(label) {
    this.#picture.setAttribute('aria-label', label);
    this.node.append(this.#picture, this.#spot, this.#tip);
    const follow = event => this.#point(event.type === 'pointerleave' ? null : event);
    for (const type of ['pointermove', 'pointerdown', 'pointerleave']) this.node.addEventListener(type, follow);
    new ResizeObserver(() => this.#draw()).observe(this.node);
  }

  update(lines, options) {
    [this.#lines, this.#options] = [lines, options];
    this.#draw();
  }

  #draw() {
    const {clientWidth: width, clientHeight: height} = this.node;
    if (!width) return;
    const lines = this.#lines, {fromZero, area, ceiling = Infinity, end = 0, clock, marks = []} = this.#options;
    const across = extent(lines, 0, 0, end), [low, high] = extent(scaled(lines, ceiling), 1, ...fromZero ? [0] : []);
    const yStep = roundStep((high - low) / Math.max(height / 30, 3)), pad = (high - low) / 16;
    const up = [fromZero && low === 0 ? 0 : low - pad, high + pad];
    const yTicks = lines.some(line => line.points.length) ? ticks(up, yStep) : [];
    const left = 14 + 6.6 * Math.max(...yTicks.map(t => axisNumber(t).length), 1), floor = height - margin.bottom;
    const x = value => left + (value - across[0]) / (across[1] - across[0]) * (width - left - margin.right);
    const y = value => nearby(floor - (value - up[0]) / (up[1] - up[0]) * (floor - margin.top));
    const least = Math.max((across[1] - across[0]) / Math.max((width - left) / 56, 1), 1);
    const xStep = clock && clockSteps.find(step => step >= least) || roundStep(least);
    this.#scale = {x, y, floor};
    this.#picture.replaceChildren(
      ...yTicks.flatMap(t => [
        svg('line', {class: 'grid', x1: left, x2: width - margin.right, y1: y(t), y2: y(t)}),
        svg('text', {x: left - 8, y: y(t) + 4, 'text-anchor': 'end'}, axisNumber(t))]),
      svg('line', {class: 'axis', x1: left, x2: width - margin.right, y1: floor, y2: floor}),
      ...ticks(across, xStep).map(t => svg('text', {x: x(t), y: height - 4, 'text-anchor': 'middle'}, (clock ?? axisNumber)(t))),
      // An inner picture hides what lies outside it.
      svg('svg', {y: margin.top - overhang, width, height: floor - margin.top + 2 * overhang},
        svg('g', {transform: `translate(0 ${overhang - margin.top})`}, lines.map(line => this.#line(line, area)))),
      ...marks.map(mark => svg('g', {class: `mark ${mark.tone}`},
        mark.tall && svg('line', {x1: x(mark.x), x2: x(mark.x), y1: margin.top, y2: floor}),
        svg('circle', {cx: x(mark.x), cy: mark.tall ? margin.top : floor, r: mark.tall ? 4.5 : 3.5}))));
    this.#point(this.#pointer);
  }

  #line({points, color, dashed, faint, bold, saved}, area) {
    const {x, y, floor} = this.#scale;
    const path = points.map(([a, b]) => `${x(a).toFixed(1)},${y(b).toFixed(1)}`).join(' ');
    const dots = area || points.length > 24 ? points.slice(-1) : points;
    const above = points.findLast(([, value]) => y(value) < margin.top - overhang);
    return svg('g', {class: `line${dashed ? ' dashed' : ''}${faint ? ' faint' : ''}${bold ? ' bold' : ''}`, style: {color}},
      area && points.length > 0 && svg('polygon', {points: `${x(points[0][0])},${floor} ${path} ${x(points.at(-1)[0])},${floor}`}),
      svg('polyline', {points: path}),
      dots.map(([a, b]) => svg('circle', {cx: x(a), cy: y(b), r: points.length === 1 ? 4 : 2.4})),
      above && svg('path', {d: `M${x(above[0])},${margin.top - overhang} l4,7 h-8 z`}),
      saved && svg('circle', {class: 'saved', cx: x(saved[0]), cy: y(saved[1]), r: 5.5}));
  }

  #point(pointer) {
    this.#pointer = pointer;
    const nearest = pointer && this.#scale && this.#nearest(pointer);
    this.#tip.hidden = this.#spot.hidden = !nearest;
    if (!nearest) return;
    const {at: [x, y], text, label, where} = nearest, right = x > this.node.clientWidth / 2;
    this.#tip.replaceChildren(el('b', {}, text), el('bdi', {}, label), el('span', {class: 'quiet'}, where));
    Object.assign(this.#spot.style, {left: `${x}px`, top: `${y}px`});
    Object.assign(this.#tip.style, {left: right ? '' : `${x + 12}px`, right: right ? `${this.node.clientWidth - x + 12}px` : ''});
  }

  #nearest({clientX, clientY}) {
    const box = this.node.getBoundingClientRect(), {x, y, floor} = this.#scale, {clock, marks = []} = this.#options;
    let best, least = Infinity;
    const consider = (at, value, describe) => {
      const distance = Math.hypot(at[0] - clientX + box.left, (at[1] - clientY + box.top) / 3);
      if (distance < least) [least, best] = [distance, {at, where: clock ? clock(value) : `step ${count(value)}`, ...describe()}];
    };
    for (const {points, label} of this.#lines) {
      for (const [a, b] of points) consider([x(a), Math.min(Math.max(y(b), margin.top), floor)], a, () => ({text: number(b), label}));
    }
    for (const mark of marks) consider([x(mark.x), mark.tall ? margin.top : floor], mark.x, () => ({text: mark.title, label: mark.label}));
    return best;
  }
}
