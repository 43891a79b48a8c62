// A page of messages as a list, with the positions between them that hold none.

import { h } from '../dom.js';
import * as format from '../format.js';
import { badge } from '../widgets.js';

const previewLength = 160;

export const states = (message, gone) => [
  gone ? badge('gone') : message.state !== 'ready' && badge(message.state, 'warn'),
  message.redelivered && badge('redelivered'),
  message.properties.headers?.['x-death'] && badge('dead letter', 'bad'),
];

function preview({ payload, payload_encoding: encoding, payload_bytes: size }) {
  if (size === 0) return h('span.preview.faint', null, 'empty');
  return encoding === 'string' ? h('bdi.preview', null, format.clip(payload, previewLength)) : h('span.preview.faint', null, 'binary');
}

/** Start is the queue's present one: the messages before it have gone since the page was read. */
export function messageRows({ messages, missed }, { start, filtered, selected, open }) {
  const gap = (positions, why) => positions > 0 && h('div.gap', null, `${format.plural(positions, 'position')} ${why}`);
  return [
    gap(missed, filtered ? 'passed over: gone, held or not matching' : 'missed: gone or held'),
    messages.map((message, i) => {
      const gone = message.position < start;
      return [
        i > 0 && !filtered && gap(message.position - messages[i - 1].position - 1, 'gone or held'),
        h('button.row', { type: 'button', class: gone ? 'gone' : '', 'aria-current': message === selected && 'true', onclick: () => open(message) },
          h('span.position', null, format.count(message.position)), preview(message), states(message, gone),
          h('span.size', null, format.bytes(message.payload_bytes))),
      ];
    }),
  ];
}
