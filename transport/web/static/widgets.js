// The small pieces that pages are made of.

import { h, patch, svg } from './dom.js';
import * as format from './format.js';
import { link } from './route.js';

const iconPaths = {
  first: 'M4 3.5v9M12 3.5 7.5 8l4.5 4.5',
  last: 'M12 3.5v9M4 3.5 8.5 8 4 12.5',
  left: 'M10 3.5 5.5 8l4.5 4.5',
  right: 'M6 3.5 10.5 8 6 12.5',
  up: 'M3.5 10 8 5.5l4.5 4.5',
  down: 'M3.5 6 8 10.5 12.5 6',
  refresh: 'M13 8a5 5 0 1 1-1.7-3.75M12 1.8v3H9',
  filter: 'M2.5 4h11M4.5 8h7M6.5 12h3',
  theme: 'M8 2.5a5.5 5.5 0 1 0 0 11 5.5 5.5 0 0 0 0-11v11M8 5.5h4.5M8 8h5.5M8 10.5h4.5',
  keys: 'M1.5 4h13v8h-13zM4 6.5h.1M6.7 6.5h.1M9.3 6.5h.1M12 6.5h.1M5 9.5h6',
};

export const icon = name => svg('svg', { class: 'icon', viewBox: '0 0 16 16', 'aria-hidden': 'true' }, svg('path', { d: iconPaths[name] }));

export const button = (label, onclick, attributes) => h('button', { type: 'button', onclick, ...attributes }, label);

/** A button that shows only an icon. Its key, if any, works anywhere on the page. */
export const iconButton = (name, label, onclick, { key, disabled } = {}) => button(icon(name), onclick, {
  class: 'square', 'aria-label': label, title: key ? `${label} (${key})` : label, 'data-key': key, disabled,
});

export const badge = (text, tone = '') => h('span.badge', { class: tone }, text);

/** Shows a name that a user chose, so that its direction marks cannot reorder what is around it. */
export const name = text => h('bdi.name', { title: text }, text);

export const queueLink = (vhost, queue) => h('a', { href: link('queue', { vhost, name: queue }) }, name(queue));

export const exchangeLink = (vhost, exchange) => h('a', { href: link('exchange', { vhost, name: exchange }) }, name(exchange || '(default)'));

export const heading = (title, ...rest) => h('header.heading', null, h('h1', null, title), rest);

export const actions = (...buttons) => h('div.actions', null, buttons);

export const card = (title, ...content) => h('section.card', null, title && h('h2', null, title), content);

export const empty = (title, ...hint) => h('div.empty', null, h('strong', null, title), h('p', null, hint));

export const stat = (label, figure, note) => h('div.stat', { 'data-stat': label },
  h('span.label', null, label), h('span.figure', null, figure), h('span.note', null, note));

export const meter = share => h('span.meter', { class: share >= 1 ? 'bad' : share >= 0.8 ? 'warn' : '' },
  h('span', { style: { width: `${Math.min(100, 100 * share)}%` } }));

/** Lists a table's fields. */
export const fields = (table, show = format.value) => h('dl.fields', null,
  Object.entries(table).map(([key, value]) => [h('dt', null, name(key)), h('dd', null, show(value, key))]));

export const inlineFields = table => Object.entries(table ?? {}).map(([key, value]) => `${key}: ${format.value(value)}`).join(', ');

/**
 * A table whose columns are {title, cell, number, minor}. Narrow screens leave
 * out the minor ones. Header, if given, makes a column's heading.
 */
export function table(columns, rows, header = column => column.title) {
  const classes = column => `${column.number ? 'number' : ''} ${column.minor ? 'minor' : ''}`;
  return h('div.scroll', null, h('table', null,
    h('thead', null, h('tr', null, columns.map(column => h('th', { class: classes(column), scope: 'col' }, header(column))))),
    h('tbody', null, rows.map(row => h('tr', null, columns.map(column => h('td', { class: classes(column) }, column.cell(row))))))));
}

/** A number that fades when it is 0, so that the others stand out. */
export const figure = (n, show = format.count) => h('span', { class: n ? '' : 'faint' }, show(n ?? 0));

/** Returns a place for a page's error, and what fills it. The frame speaks for a node that has gone. */
export function errorSlot() {
  const element = h('div.slot');
  return [element, error => patch(element, error && error.status !== 0 && h('p.notice.bad', { role: 'alert' }, error.message))];
}

export function toast(...content) {
  const element = h('div.toast', null, content);
  document.getElementById('toasts').append(element);
  setTimeout(() => element.remove(), 6000);
}
