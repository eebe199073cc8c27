// All that the page shows is built here, from elements and text nodes. No string is ever parsed as markup.

export const byId = id => document.getElementById(id);

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name === 'style') {
      for (const property in value) node.style.setProperty(property, value[property]);
    } else {
      node.setAttribute(name, value);
    }
  }
  node.append(...present(children));
  return node;
}

const present = children => children.flat(2).filter(child => child || child === 0);

export const el = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes, children);

const built = new WeakMap();

// show replaces only the children that have changed, so that a selection or an open detail survives an update.
export function show(parent, ...children) {
  const next = present(children).map(child => child instanceof Node ? child : document.createTextNode(child));
  const old = [...parent.childNodes];
  next.forEach((child, i) => {
    if (built.get(old[i])?.isEqualNode(child)) return;
    built.set(child, child.cloneNode(true));
    if (old[i]) old[i].replaceWith(child); else parent.append(child);
  });
  old.slice(next.length).forEach(child => child.remove());
}

export const meter = (share, tone = '') =>
  el('span', {class: `meter ${tone}`}, el('span', {style: {width: `${(100 * Math.min(Math.max(share, 0), 1)).toFixed(1)}%`}}));

// A column is [title, class].
export function table(node, columns, rows) {
  if (!node.tHead) node.append(el('thead'), el('tbody'));
  const row = (tag, cells) => el('tr', {}, cells.map((cell, i) => el(tag, {class: columns[i][1] ?? ''}, cell)));
  show(node.tHead, rows.length > 0 && row('th', columns.map(([title]) => title)));
  show(node.tBodies[0], rows.map(cells => row('td', cells)));
}
