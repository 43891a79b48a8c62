import { get, path, send } from '../api.js';
import { bind, bindingTable, destinationColumn, sourceColumn } from '../bindings.js';
import { declare } from '../declare.js';
import { confirm, field, select } from '../dialog.js';
import { h, patch } from '../dom.js';
import { pagedList } from '../list.js';
import { publish } from '../messages/publish.js';
import { poll } from '../poll.js';
import { link } from '../route.js';
import { actions, badge, button, card, empty, errorSlot, exchangeLink, fields, heading, inlineFields, name, queueLink } from '../widgets.js';

const traits = exchange => [exchange.consumable && badge('Consumable'), exchange.internal && badge('Internal'), exchange.auto_delete && badge('Auto-delete')];

const columns = [
  { title: 'Name', sort: 'name', cell: x => h('div.titled', null, exchangeLink(x.vhost, x.name), traits(x)) },
  { title: 'Virtual host', sort: 'vhost', minor: true, cell: x => name(x.vhost) },
  { title: 'Type', sort: 'type', cell: x => badge(x.type, 'accent') },
  { title: 'Arguments', minor: true, cell: x => name(inlineFields(x.arguments)) },
];

export function exchangesPage(visit) {
  const add = () => declare('exchange', '{"x-history-size": 10}', field('Type', select('type', ['direct', 'topic', 'fanout', 'headers', 'x-consistent-hash'])));
  return [
    heading('Exchanges', actions(button('New exchange', add, { class: 'solid', 'data-key': 'n' }))),
    pagedList(visit, { resource: 'exchanges', noun: 'exchanges', columns, hint: 'You have no permission in any virtual host.' }).element,
  ];
}

export function exchangePage({ values: { vhost = '/', name: exchange = '' }, signal }) {
  const resource = path`exchanges/${vhost}/${exchange || 'amq.default'}`;
  const [problem, showProblem] = errorSlot();
  const [badges, content] = [h('div.titled'), h('div.stack')];
  const bindings = (title, ...rest) => h('section.card.flush', null, h('h2', null, title), bindingTable(...rest, refresh));

  // Seldom, because an exchange can have very many bindings, and the API lists them whole.
  const refresh = poll(signal, 10_000, async cancel => {
    const [x, outgoing, incoming] = await Promise.all(
      (exchange ? ['', '/bindings/source', '/bindings/destination'] : ['']).map(part => get(resource + part, {}, cancel)));
    patch(badges, badge(x.type, 'accent'), badge(['vhost ', name(vhost)]), traits(x));
    patch(content,
      exchange ? bindings('Bindings', outgoing, destinationColumn, 'This exchange routes to nothing yet.')
        : card(null, empty('Bound to every queue', 'The default exchange routes a message to the queue that its routing key names.')),
      x.queue && card(x.consumable ? 'Backlog' : 'History', queueLink(vhost, x.queue)),
      incoming?.length > 0 && bindings('Fed by', incoming, sourceColumn, ''),
      Object.keys(x.arguments).length > 0 && card('Arguments', fields(x.arguments)));
  }, showProblem);

  const remove = () => confirm('Delete this exchange?', [name(exchange), ' and its bindings will be deleted.'], 'Delete', async () => {
    await send('DELETE', resource);
    location.hash = link('exchanges');
  });
  return [
    heading(name(exchange || '(default)'), badges, actions(
      button('Publish', () => publish({ vhost, exchange }), { class: 'solid', 'data-key': 'p' }),
      exchange && button('Bind', () => bind(vhost, exchange, refresh), { 'data-key': 'b' }),
      exchange && !exchange.startsWith('amq.') && button('Delete', remove, { class: 'danger' }))),
    problem, content,
  ];
}
