import { get, path, send } from '../api.js';
import { bindingTable, sourceColumn } from '../bindings.js';
import { messageCharts } from '../chart.js';
import { confirm } from '../dialog.js';
import { h, patch } from '../dom.js';
import * as format from '../format.js';
import { MessageBrowser } from '../messages/browser.js';
import { move } from '../messages/move.js';
import { publish } from '../messages/publish.js';
import { poll } from '../poll.js';
import { link } from '../route.js';
import { actions, badge, button, card, empty, errorSlot, fields, heading, meter, name, stat, toast } from '../widgets.js';
import { traits } from './queues.js';

function fullness({ limit }) {
  if (!limit) return stat('Full', h('span.faint', null, '–'), 'no limit');
  const bounds = [limit.messages !== undefined && format.plural(limit.messages, 'message'), limit.bytes !== undefined && format.bytes(limit.bytes)];
  return stat('Full', [format.percent(limit.fullness), meter(limit.fullness)],
    `${limit.rejects ? 'rejects past' : 'keeps the last'} ${bounds.filter(Boolean).join(' or ')}`);
}

function deletion({ delete_in_ms: left, auto_delete: automatic, exclusive, consumers, browsers }) {
  if (left !== undefined) return stat('Auto-delete', h('span.urgent', null, format.duration(left)), 'unless it is used again');
  if (!automatic && !exclusive) return null;
  return stat('Auto-delete', h('span.faint', null, '–'), consumers + browsers > 0 || exclusive ? 'not while it is in use' : 'not until it has been used');
}

const figures = queue => [
  stat('Ready', format.count(queue.messages_ready), format.bytes(queue.message_bytes_ready)),
  stat('Unacked', format.count(queue.messages_unacknowledged), format.bytes(queue.message_bytes_unacknowledged)),
  queue.messages_delayed > 0 && stat('Delayed', format.count(queue.messages_delayed)),
  stat('Consumers', format.count(queue.consumers), queue.paused ? 'paused' : queue.browsers > 0 && `and ${format.plural(queue.browsers, 'browser')}`),
  fullness(queue),
  deletion(queue),
];

function facts(queue) {
  const listed = (title, table, none, show) => card(title, Object.keys(table).length ? fields(table, show) : h('p.faint', null, none));
  return [
    listed('Arguments', { ...queue.effective_policy_definition, ...queue.arguments }, 'None.'),
    listed('Rejected and dropped', { ...(queue.refused > 0 && { 'publish rejected': queue.refused }), ...queue.dropped }, 'Nothing so far.', n => format.count(n)),
  ];
}

export function queuePage({ values, signal }) {
  const { vhost = '/', name: queueName = '' } = values;
  const resource = path`queues/${vhost}/${queueName}`;
  const [problem, showProblem] = errorSlot();
  const [badges, buttons, stats, details, bindings, missing] = [h('div.titled'), actions(), h('div.stats'), h('div.columns'), h('div'), h('div.slot')];
  const charts = messageCharts();
  const browser = new MessageBrowser(resource, { values: { ...values, vhost }, signal });
  const content = h('div.stack', { hidden: true }, stats, charts.element, browser.element, details, h('section.card.flush', null, h('h2', null, 'Bindings'), bindings));

  const refresh = poll(signal, 1000, async cancel => {
    const queue = await get(resource, {}, cancel);
    patch(badges, badge(['vhost ', name(vhost)]), traits(queue));
    patch(buttons, commands(queue));
    patch(stats, figures(queue));
    patch(details, facts(queue));
    charts.add(queue, queue.message_stats);
    browser.update(queue);
  }, error => {
    const gone = error?.status === 404;
    if (gone || !error) content.hidden = buttons.hidden = gone;
    showProblem(!gone && error);
    patch(missing, gone && card(null, empty('There is no such queue', 'It may have been deleted. ', h('a', { href: link('queues') }, 'See all queues'))));
  });
  const refreshBindings = poll(signal, 10_000, async cancel => {
    patch(bindings, bindingTable(await get(`${resource}/bindings`, {}, cancel), sourceColumn, '', refreshBindings));
  }, () => {});

  function changed() {
    refresh();
    browser.reload();
  }

  function commands(queue) {
    const purge = () => confirm(['Purge ', name(queueName), '?'],
      `Every ready and delayed message, now ${format.count(queue.messages_ready + queue.messages_delayed)}, will be deleted for good, whatever the filter shows.`,
      'Purge', async () => {
        await send('DELETE', `${resource}/contents`);
        toast('Purged.');
        changed();
      });
    const remove = () => confirm(['Delete ', name(queueName), '?'], `The queue and its ${format.plural(queue.messages, 'message')} will be deleted for good.`,
      'Delete', async () => {
        await send('DELETE', resource);
        toast('Deleted ', name(queueName), '.');
        location.hash = link('queues');
      });
    const pause = () => confirm(['Pause ', name(queueName), '?'], 'It will go on taking messages, and deliver none until it is resumed.',
      'Pause', () => send('POST', `${resource}/pause`).then(refresh));
    const resume = () => send('POST', `${resource}/resume`).then(refresh, error => toast(error.message));
    return [
      button('Publish', () => publish({ vhost, queue: queueName }, changed), { class: 'solid', 'data-key': 'p' }),
      button('Move', () => move(resource, queue, { selector: browser.selector }, changed), { 'data-key': 'm' }),
      button('Redrive', () => move(resource, queue, { selector: browser.selector, redrive: true }, changed), { 'data-key': 'd' }),
      queue.paused ? button('Resume', resume) : button('Pause', pause),
      button('Purge', purge, { class: 'danger' }),
      button('Delete', remove, { class: 'danger' }),
    ];
  }

  return [heading(name(queueName), badges, buttons), problem, missing, content];
}
