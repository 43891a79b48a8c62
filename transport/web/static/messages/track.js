// A queue's positions as a bar: what has gone since the page was opened, what is there, and where the page lies.

import { h, patch } from '../dom.js';
import * as format from '../format.js';

export function track(jump) {
  const element = h('div.track');

  /** Opened and now are the queue's {start, end} then and at present. */
  function draw(opened, now, messages) {
    const span = Math.max(1, now.end - opened.start);
    const part = (kind, from, to) => to > from && h('span', {
      class: kind, style: { left: `${100 * (from - opened.start) / span}%`, width: `${100 * (to - from) / span}%` },
    });
    const counter = (label, key) => h('span', { 'data-counter': key }, `${label} `, h('b', null, format.count(now[key])),
      now[key] > opened[key] && h('span.moved', { title: 'Since this page was opened' }, `+${format.count(now[key] - opened[key])}`));
    const onclick = ({ clientX, currentTarget }) => {
      const box = currentTarget.getBoundingClientRect();
      jump(opened.start + Math.floor(span * Math.max(0, clientX - box.left) / box.width));
    };
    patch(element, counter('start', 'start'),
      h('div.rail', { onclick, title: 'Click to go there' },
        part('gone', opened.start, now.start), part('live', now.start, now.end), part('fresh', Math.max(opened.end, now.start), now.end),
        messages.length > 0 && part('here', messages[0].position, messages.at(-1).position + 1)),
      counter('end', 'end'));
  }

  return { element, draw };
}
