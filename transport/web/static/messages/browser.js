// Pages through a queue's messages without touching them.

import { input } from '../dialog.js';
import { h, patch, replace } from '../dom.js';
import * as format from '../format.js';
import { remember } from '../route.js';
import { actions, button, empty, errorSlot, icon, iconButton } from '../widgets.js';
import { cursor, pageSize, whole } from './cursor.js';
import { messageDetail } from './detail.js';
import { messageRows, states } from './rows.js';
import { track } from './track.js';

export class MessageBrowser {
  /** The selector that the page was read with. */
  selector;

  #resource; #vhost; #signal;
  #include; #following = false;
  /** The page, as a browse replies, and the position from which it was read. */
  #page = { messages: [], missed: 0 };
  #from;
  /** Whether the page reached the end of the queue. Undefined until one has been read. */
  #atEnd;
  #selected;
  /** The queue's {queue_id, start, end} when it was first seen, and now. */
  #opened; #now;
  #reading; #fetching;

  #rows = h('div.rows', { onkeydown: event => this.#onArrow(event) });
  #title = h('header');
  #detail = h('div.stack');
  #pager = h('div.pager');
  #track = track(position => this.#go(position));
  #search; #showProblem;

  constructor(resource, { values, signal }) {
    [this.#resource, this.#vhost, this.#signal] = [resource, values.vhost, signal];
    this.selector = values.selector ?? '';
    this.#include = values.all === 'true';
    this.#from = Math.max(0, parseInt(values.at) || 0);
    const [problem, showProblem] = errorSlot();
    this.#showProblem = showProblem;
    this.element = h('section.card.flush', { id: 'messages' }, this.#toolbar(), this.#track.element, problem,
      h('div.split', null, this.#rows, h('div.detail', null, this.#title, this.#detail)));
    this.#draw();
  }

  #toolbar() {
    const submitting = action => event => {
      event.preventDefault();
      document.activeElement.blur(); // so that the keys for stepping work at once
      action();
    };
    this.#search = input('selector', {
      type: 'search', value: this.selector, 'aria-label': 'Filter by selector', 'data-key': '/',
      placeholder: "Filter by headers: region = 'eu' AND total > 100",
      oninput: () => !this.#search.value && this.selector && this.#filter(''),
    });
    const position = input('position', {
      placeholder: 'Go to position', 'aria-label': 'Go to a position', 'data-key': 'g', inputmode: 'numeric',
      required: true, pattern: '[0-9][0-9, _]{0,18}', title: 'A whole number',
    });
    const include = h('input', { type: 'checkbox', name: 'all', checked: this.#include, 'data-key': 'u', 'aria-label': 'Include unacked and delayed messages' });
    include.onchange = () => {
      this.#include = include.checked;
      this.#go(this.#from);
    };
    const jump = () => this.#go(Math.min(Number(position.value.replace(/\D/g, '')), this.#now?.end ?? 0));
    return h('div.toolbar', null,
      h('form.search', { onsubmit: submitting(() => this.#filter(this.#search.value)) }, icon('filter'), this.#search),
      h('label.check', null, include, 'Unacked and delayed'),
      h('form.jump', { onsubmit: submitting(jump) }, position), this.#pager);
  }

  /** Takes in the queue as it has just been polled. */
  update(queue) {
    const first = queue.queue_id !== this.#opened?.queue_id;
    if (first && this.#opened) this.#from = 0; // it has been deleted and declared again
    if (first) this.#selected = undefined;
    this.#see(queue);
    const arrived = this.#now.end > this.#page.end && !this.#reading;
    if (first) this.reload();
    else if (arrived && this.#following) this.#tail();
    // An unfilled page takes in new messages, unless that would repeat a long search or take away what has gone.
    else if (arrived && this.#atEnd && !this.selector && !(this.#page.messages[0]?.position < queue.start)) this.reload();
    this.#draw();
  }

  /** Reads the same page again. */
  reload() {
    return this.#following ? this.#last() : this.#go(this.#from);
  }

  #see({ queue_id: id, start, end }) {
    if (id !== this.#opened?.queue_id) this.#opened = this.#now = { queue_id: id, start, end };
    // Replies can overtake each other, but the counters never go down.
    this.#now = { start: Math.max(start, this.#now.start), end: Math.max(end, this.#now.end) };
  }

  /** Replaces the page with what read returns, given a cursor. It gives way to the next call. */
  async #read(read, selector = this.selector) {
    this.#reading?.abort();
    const mine = this.#reading = new AbortController();
    const signal = AbortSignal.any([mine.signal, this.#signal]);
    this.element.ariaBusy = 'true';
    try {
      const { page, from, atEnd, choose = 0 } = await read(cursor(this.#resource, { selector, include: this.#include && 'unacked,delayed' }, signal));
      signal.throwIfAborted();
      if (from !== this.#from) this.#rows.scrollTop = 0;
      [this.selector, this.#page, this.#from, this.#atEnd] = [selector, page, from, atEnd];
      this.#see(page);
      this.#showProblem(null);
      remember({ selector, all: this.#include, at: from || null });
      const kept = page.messages.find(message => message.position === this.#selected?.position);
      this.#open(kept ?? page.messages.at(choose), Boolean(kept));
    } catch (error) {
      if (signal.aborted) return;
      this.#showProblem({ message: error.message });
    }
    this.#reading = undefined;
    this.element.ariaBusy = 'false';
  }

  #go(from, selector) {
    this.#following = false;
    return this.#read(async queue => {
      const page = await queue.from(from);
      // From the very beginning, what had gone before the page was opened is not news.
      if (from === 0) page.missed = (page.messages[0]?.position ?? page.end) - page.start;
      return { page, from, atEnd: page.messages.length < pageSize };
    }, selector);
  }

  #filter(selector) {
    this.#search.value = selector;
    return this.#go(0, selector.trim());
  }

  #next() {
    if (this.#hasNext()) this.#go(this.#page.messages.at(-1).position + 1);
  }

  #hasNext() {
    return this.#page.messages.at(-1)?.position + 1 < this.#now?.end && !(this.#atEnd && this.#page.end === this.#now.end);
  }

  #hasPrevious() {
    return this.#from > this.#now?.start;
  }

  #previous(choose) {
    if (!this.#hasPrevious()) return;
    this.#following = false;
    this.#read(async queue => {
      const page = await queue.before(this.#from);
      if (page.messages.length === 0) return { page: this.#page, from: 0, atEnd: this.#atEnd };
      return { page, from: startOf(page), atEnd: false, choose };
    });
  }

  #last() {
    return this.#read(async queue => {
      const page = await queue.before(Infinity);
      return { page, from: startOf(page), atEnd: true, choose: -1 };
    });
  }

  /** Adds what has arrived, and looks at nothing that the page has covered. */
  #tail() {
    const { messages, end } = this.#page;
    // The reader who is on the newest message moves along with it.
    if (this.#selected === messages.at(-1)) this.#selected = undefined;
    this.#read(async queue => {
      const page = await queue.before(Infinity, end);
      page.messages = [...messages, ...page.messages].slice(-pageSize);
      return { page, from: startOf(page), atEnd: true, choose: -1 };
    });
  }

  #follow() {
    this.#following = !this.#following;
    if (this.#following) {
      this.#selected = undefined;
      this.#last();
    }
    this.#draw();
  }

  #step(by) {
    const { messages } = this.#page;
    const next = messages[messages.indexOf(this.#selected) + by];
    if (next) this.#open(next);
    else if (by > 0) this.#next();
    else this.#previous(-1);
  }

  #onArrow(event) {
    const by = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!by) return;
    event.preventDefault();
    this.#step(by);
  }

  /** With shown, it is the message that is open already, whose view is left as the reader has it. */
  #open(message, shown) {
    const focused = this.#rows.contains(document.activeElement);
    this.#selected = message;
    if (!shown) {
      this.#fetching?.abort();
      this.#fetching = new AbortController();
      const signal = AbortSignal.any([this.#fetching.signal, this.#signal]);
      replace(this.#detail, message && messageDetail(message, {
        vhost: this.#vhost,
        fetchWhole: () => whole(this.#resource, this.#page.queue_id, message.position, signal),
        filter: selector => this.#filter(selector),
      }));
    }
    this.#draw();
    const row = this.#rows.querySelector('[aria-current]');
    if (focused) row?.focus({ preventScroll: true });
    if (row && !shown) reveal(this.#rows, row);
  }

  #draw() {
    const { messages } = this.#page;
    const selected = this.#selected;
    const [back, forward] = [this.#hasPrevious(), this.#hasNext()];
    patch(this.#pager,
      iconButton('first', 'First page', () => this.#go(0), { key: '{' }),
      iconButton('left', 'Previous page', () => this.#previous(0), { key: '[', disabled: !back }),
      iconButton('right', 'Next page', () => this.#next(), { key: ']', disabled: !forward }),
      iconButton('last', 'Last page', () => this.#last(), { key: '}' }),
      iconButton('refresh', 'Read this page again', () => this.reload(), { key: 'r' }),
      button('Follow', () => this.#follow(), { 'aria-pressed': String(this.#following), 'data-key': 'f', title: 'Show messages as they arrive (f)' }));
    if (this.#now) this.#track.draw(this.#opened, this.#now, messages);
    this.element.classList.toggle('vacant', messages.length === 0);
    patch(this.#rows,
      this.#atEnd !== undefined && messageRows(this.#page, { start: this.#now.start, filtered: Boolean(this.selector), selected, open: message => this.#open(message) }),
      messages.length === 0 && this.#nothing());
    patch(this.#title, selected && [
      h('h2', null, `Position ${format.count(selected.position)}`), states(selected, selected.position < this.#now.start),
      actions(iconButton('up', 'Previous message', () => this.#step(-1), { key: 'k' }), iconButton('down', 'Next message', () => this.#step(1), { key: 'j' })),
    ]);
  }

  #nothing() {
    if (this.#atEnd === undefined) return h('div.empty');
    if (this.#now.start === this.#now.end) return empty('The queue is empty', 'Messages appear here as they are published.');
    if (this.#hasPrevious()) return empty('Nothing from here on', 'The earlier pages may have more.');
    if (this.selector) return empty('No message matches', 'A selector sees headers and properties, not bodies. Text goes in single quotes.');
    return empty('No message is ready', 'Tick “Unacked and delayed” to see those that are held or wait.');
  }
}

/** A short page that was read backwards has nothing before it. */
const startOf = ({ messages }) => (messages.length < pageSize ? 0 : messages[0].position);

/** Scrolls a list to a row, and unlike scrollIntoView leaves the window where it is. */
function reveal(list, row) {
  list.scrollTop = Math.min(row.offsetTop - row.offsetHeight, Math.max(list.scrollTop, row.offsetTop + row.offsetHeight - list.clientHeight));
}
