// Bindings, as the pages of queues and exchanges show them.

import { path, send } from './api.js';
import { confirm, dialog, field, input, objectIn, select, textarea } from './dialog.js';
import { h } from './dom.js';
import * as format from './format.js';
import { button, empty, exchangeLink, inlineFields, name, queueLink, table } from './widgets.js';

const mostShown = 200;

const bindingPath = b => path`bindings/${b.vhost}/e/${b.source}/${b.destination_type[0]}/${b.destination}`;

export const sourceColumn = { title: 'From exchange', cell: b => exchangeLink(b.vhost, b.source) };

export const destinationColumn = {
  title: 'To',
  cell: b => h('div.titled', null, (b.destination_type === 'queue' ? queueLink : exchangeLink)(b.vhost, b.destination), h('span.faint', null, b.destination_type)),
};

export function bindingTable(bindings, otherEnd, hint, changed) {
  if (!bindings.length) return empty('No bindings', hint);
  const unbind = b => confirm('Remove this binding?', [name(b.source), ' will no longer route by it to ', name(b.destination), '.'], 'Unbind', async () => {
    await send('DELETE', bindingPath(b) + path`/${b.properties_key}`);
    changed();
  });
  return [
    table([
      otherEnd,
      { title: 'Routing key', cell: b => h('code', null, name(b.routing_key)) },
      { title: 'Arguments', minor: true, cell: b => name(inlineFields(b.arguments)) },
      { title: '', number: true, cell: b => b.source && button('Unbind', () => unbind(b), { class: 'small' }) },
    ], bindings.slice(0, mostShown)),
    bindings.length > mostShown && h('p.footnote', null, `The first ${mostShown} of ${format.count(bindings.length)}.`),
  ];
}

export function bind(vhost, source, changed) {
  dialog({
    title: ['Bind to ', name(source)],
    verb: 'Bind',
    content: [
      h('div.pair', null, field('Destination', input('destination', { required: true })), field('Which is a', select('kind', ['queue', 'exchange']))),
      field('Routing key', input('key')), field('Arguments', textarea('args', 2, '{"x-match": "all", "region": "eu"}'), 'A JSON object, or nothing.'),
    ],
    async submit({ destination, kind, key, args }) {
      await send('POST', bindingPath({ vhost, source, destination, destination_type: kind }), { routing_key: key, arguments: objectIn(args, 'Arguments') });
      changed();
    },
  });
}
