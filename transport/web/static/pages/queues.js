import { declare } from '../declare.js';
import { h } from '../dom.js';
import * as format from '../format.js';
import { pagedList } from '../list.js';
import { actions, badge, button, figure, heading, meter, name, queueLink } from '../widgets.js';

/** The badges that tell a queue from a plain one. */
export const traits = queue => [
  queue.paused && badge('Paused', 'warn'),
  queue.exclusive && badge('Exclusive'),
  queue.auto_delete && badge('Auto-delete'),
  queue.policy && badge(['Policy ', name(queue.policy)]),
];

const counted = (title, sort, more) => ({ title, sort, number: true, cell: queue => figure(queue[sort]), ...more });

const columns = [
  { title: 'Name', sort: 'name', cell: queue => h('div.titled', null, queueLink(queue.vhost, queue.name), traits(queue)) },
  { title: 'Virtual host', sort: 'vhost', minor: true, cell: queue => name(queue.vhost) },
  counted('Ready', 'messages_ready'),
  counted('Unacked', 'messages_unacknowledged'),
  counted('Consumers', 'consumers', { minor: true }),
  counted('Size', 'message_bytes', { minor: true, cell: queue => figure(queue.message_bytes, format.bytes) }),
  { title: 'Full', minor: true, cell: ({ limit }) => limit && h('div.gauge', null, meter(limit.fullness), format.percent(limit.fullness)) },
];

export function queuesPage(visit) {
  const add = () => declare('queue', '{"x-max-length": 10000, "x-overflow": "reject-publish"}');
  return [
    heading('Queues', actions(button('New queue', add, { class: 'solid', 'data-key': 'n' }))),
    pagedList(visit, { resource: 'queues', noun: 'queues', columns, hint: 'Declare one here, or from any AMQP client.' }).element,
  ];
}
