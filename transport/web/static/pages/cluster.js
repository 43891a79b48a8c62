import { get } from '../api.js';
import { messageCharts } from '../chart.js';
import { h, patch } from '../dom.js';
import * as format from '../format.js';
import { poll } from '../poll.js';
import { badge, errorSlot, figure, heading, meter, name, stat, table } from '../widgets.js';

function members({ leader, nodes }) {
  const furthest = Math.max(...nodes.map(node => node.applied_index));
  const known = cell => node => (node.alive ? cell(node) : h('span.faint', null, '–'));
  const role = node => {
    if (!node.alive) return badge('Unreachable', 'light bad');
    if (node.id === leader) return badge('Leader', 'light accent');
    return node.voter ? badge('Follower', 'light good') : badge('Catching up', 'light warn');
  };
  return table([
    { title: 'Node', cell: node => [h('b', null, name(node.id)), node.problem && h('div.subtle', null, node.problem)] },
    { title: 'Role', cell: role },
    { title: 'Address', minor: true, cell: node => node.address },
    { title: 'Term', number: true, minor: true, cell: known(node => format.count(node.term)) },
    { title: 'Applied index', number: true, minor: true, cell: known(node => format.count(node.applied_index)) },
    { title: 'Lag', number: true, cell: known(node => figure(furthest - node.applied_index)) },
    {
      title: 'Disk',
      cell: known(node => h('div.gauge', null,
        meter(node.disk_low ? 1 : node.disk_used / (node.disk_used + node.disk_free)),
        `${format.bytes(node.disk_used)} used, ${format.bytes(node.disk_free)} free`, node.disk_low && badge('Low', 'bad'))),
    },
  ], nodes);
}

export function clusterPage({ signal }) {
  const [problem, showProblem] = errorSlot();
  const [about, totals, nodes, charts] = [h('span.subtle'), h('div.stats'), h('div'), messageCharts()];

  // Apart, since asking a silent node takes a second, and the charts should not wait for it.
  poll(signal, 1000, async cancel => patch(nodes, members(await get('cluster', {}, cancel))), () => {});
  poll(signal, 1000, async cancel => {
    const { product_version: version, node, queue_totals: depth, object_totals: objects, message_stats: stats } = await get('overview', {}, cancel);
    patch(about, `Sluice ${version}, seen from `, name(node));
    patch(totals,
      stat('Ready', format.count(depth.messages_ready), 'messages'), stat('Unacked', format.count(depth.messages_unacknowledged), 'messages'),
      stat('Queues', format.count(objects.queues), format.plural(objects.exchanges, 'exchange')), stat('Consumers', format.count(objects.consumers)),
      stat('Connections', format.count(objects.connections), format.plural(objects.channels, 'channel')));
    charts.add(depth, stats);
  }, showProblem);

  return [heading('Cluster', about), problem, totals, charts.element, h('section.card.flush', { id: 'members' }, h('h2', null, 'Members'), nodes)];
}
