// A list that the node filters, sorts and cuts into pages, so that its length does not matter here.

import { get } from './api.js';
import { input } from './dialog.js';
import { h, patch } from './dom.js';
import * as format from './format.js';
import { poll } from './poll.js';
import { remember } from './route.js';
import { button, empty, errorSlot, icon, iconButton, table } from './widgets.js';

const pageSize = 50;
const typingMillis = 150;

/** Columns are a table's, and those with sort can be sorted by that field. */
export function pagedList({ values, signal }, { resource, noun, columns, hint }) {
  const state = { filter: values.filter ?? '', sort: values.sort, descending: values.descending === 'true', page: Math.max(1, parseInt(values.page) || 1) };
  const [problem, showProblem] = errorSlot();
  const pager = h('div.pager');
  const rows = h('div', null, h('div.empty', null, 'Loading…'));
  let typing;

  function change(changes) {
    if (signal.aborted) return;
    Object.assign(state, { page: 1 }, changes);
    remember({ ...state, page: state.page > 1 && state.page });
    refresh();
  }

  const header = ({ title, sort, number }) => {
    const sorted = sort === state.sort;
    return sort ? button([title, sorted && icon(state.descending ? 'down' : 'up')],
      () => change({ sort, descending: sorted ? !state.descending : Boolean(number) }), { class: 'plain' }) : title;
  };

  async function load(cancel) {
    const query = { page: state.page, page_size: pageSize, name: state.filter, sort: state.sort, sort_reverse: state.descending };
    const reply = await get(resource, query, cancel).catch(error => {
      // The list has shrunk, and this page is past its end.
      if (error.status === 400 && state.page > 1) change({});
      throw error;
    });
    const first = (state.page - 1) * pageSize;
    patch(pager,
      h('span', null, reply.items.length > 0 && `${format.count(first + 1)}–${format.count(first + reply.items.length)} of ${format.count(reply.filtered_count)}`),
      iconButton('left', 'Previous page', () => change({ page: state.page - 1 }), { key: '[', disabled: state.page === 1 }),
      iconButton('right', 'Next page', () => change({ page: state.page + 1 }), { key: ']', disabled: state.page >= reply.page_count }));
    if (reply.items.length) patch(rows, table(columns, reply.items, header));
    else if (state.filter) patch(rows, empty(`No ${noun} match`, `None of the ${format.count(reply.total_count)} has “${state.filter}” in its name.`));
    else patch(rows, empty(`No ${noun} yet`, hint));
  }

  const search = input('filter', {
    type: 'search', value: state.filter, placeholder: 'Filter by name', 'aria-label': 'Filter by name', 'data-key': '/',
    oninput() {
      clearTimeout(typing);
      typing = setTimeout(() => change({ filter: search.value }), typingMillis);
    },
    onkeydown(event) {
      if (event.key === 'ArrowDown') rows.querySelector('a')?.focus();
    },
  });
  const refresh = poll(signal, 2000, load, showProblem);
  return { refresh, element: [problem, h('section.card.flush', null, h('div.toolbar', null, h('label.search', null, icon('filter'), search), pager), rows)] };
}
