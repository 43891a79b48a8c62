// The console's frame: login, navigation, and the state of the node behind it.

import { get, loggedIn, login, logOut } from './api.js';
import { h, patch, replace } from './dom.js';
import { onShortcut, showShortcuts } from './keyboard.js';
import { clusterPage } from './pages/cluster.js';
import { connectionsPage } from './pages/connections.js';
import { exchangePage, exchangesPage } from './pages/exchanges.js';
import { loginPage } from './pages/login.js';
import { queuePage } from './pages/queue.js';
import { queuesPage } from './pages/queues.js';
import { usersPage } from './pages/users.js';
import { poll } from './poll.js';
import { current, link } from './route.js';
import { badge, button, empty, iconButton, name } from './widgets.js';

const sections = ['Cluster', 'Queues', 'Exchanges', 'Connections', 'Users'];

// A page is given {values, signal}, and returns its content. The signal aborts when it is left.
const pages = new Map([
  ['', ['Cluster', clusterPage]],
  ['cluster', ['Cluster', clusterPage]],
  ['queues', ['Queues', queuesPage]],
  ['queue', ['Queues', queuePage]],
  ['exchanges', ['Exchanges', exchangesPage]],
  ['exchange', ['Exchanges', exchangePage]],
  ['connections', ['Connections', connectionsPage]],
  ['users', ['Users', usersPage]],
]);

const root = document.getElementById('app');
const themeKey = 'sluice-theme';
let session, visit;

function closeDialogs() {
  document.querySelectorAll('dialog').forEach(dialog => dialog.close());
}

function switchTheme() {
  const systemDark = matchMedia('(prefers-color-scheme: dark)').matches;
  const { dataset } = document.documentElement;
  // Switching back returns to following the system.
  dataset.theme = dataset.theme ? '' : systemDark ? 'light' : 'dark';
  localStorage.setItem(themeKey, dataset.theme);
}

function showPage(nav, main) {
  visit?.abort();
  visit = new AbortController();
  closeDialogs();
  const { page, values } = current();
  const [section, render] = pages.get(page) ?? ['Not found', () => empty('There is no such page', 'Choose one above.')];
  document.title = [values.name, section, 'Sluice'].filter(Boolean).join(' · ');
  patch(nav, sections.map((title, i) => (
    h('a', { href: link(title.toLowerCase()), 'aria-current': title === section && 'page', 'data-key': i + 1 }, title))));
  try {
    replace(main, render({ values, signal: visit.signal }));
  } catch (error) {
    replace(main, empty('This page cannot be shown', error.message));
  }
  scrollTo(0, 0);
}

/** Says above every page when what it shows cannot be trusted to be current. */
function watchNode(signal, light, banner, who) {
  let cluster, heardAt;
  poll(signal, 2000, async cancel => {
    if (!who.hasChildNodes()) patch(who, name((await get('whoami', {}, cancel)).name));
    cluster = await get('cluster', {}, cancel);
    heardAt = new Date();
  }, error => {
    const [state, tone, text] = error ? describeFailure(error, heardAt) : describeCluster(cluster);
    root.classList.toggle('stale', Boolean(error));
    patch(light, badge(state, `light ${tone}`));
    patch(banner, text && h('p.notice', { class: tone, role: 'alert' }, text));
  });
}

function describeFailure(error, heardAt) {
  if (error.status > 0 && error.status < 502) return ['Unknown', 'warn', error.message];
  const shown = heardAt ? `What you see is from ${heardAt.toLocaleTimeString()}. ` : '';
  const what = error.status === 503 ? `This node cannot serve yet: ${error.message}.` : 'This node is not answering.';
  return ['Offline', 'bad', `${what} ${shown}The console keeps trying, and every other node serves it too.`];
}

function describeCluster({ leader, nodes }) {
  const low = nodes.find(node => node.disk_low);
  const alive = nodes.filter(node => node.alive).length;
  if (!leader) return ['No leader', 'bad', 'This node has no leader. What you see may be out of date, and nothing can be changed until it reaches a majority.'];
  if (low) return ['Disk low', 'bad', `Publishers are blocked: ${low.id} is low on disk. Consumers can still drain queues.`];
  return alive < nodes.length ? [`${alive} of ${nodes.length} nodes`, 'warn'] : ['Healthy', 'good'];
}

function start(notice) {
  session?.abort();
  visit?.abort();
  session = new AbortController();
  closeDialogs();
  root.classList.remove('stale');
  if (!loggedIn()) {
    document.title = 'Log in · Sluice';
    replace(root, loginPage(notice, () => start()));
    root.querySelector('input').focus();
    return;
  }
  const [nav, main, light, banner, who] = [h('nav'), h('main'), h('a', { id: 'health', href: link('cluster') }), h('div', { id: 'banner' }), h('span.who')];
  replace(root,
    h('header.bar', null,
      h('a.brand', { href: link('cluster') }, h('img', { src: 'console/icon.svg', alt: '' }), 'Sluice'), nav,
      h('div.actions', null, light,
        iconButton('keys', 'Keyboard shortcuts', showShortcuts, { key: '?' }),
        iconButton('theme', 'Switch between light and dark', switchTheme, { key: 't' }),
        who, button('Log out', () => leave()))),
    banner, main);
  addEventListener('hashchange', () => showPage(nav, main), { signal: session.signal });
  watchNode(session.signal, light, banner, who);
  showPage(nav, main);
}

function leave(notice) {
  if (!loggedIn()) return;
  logOut();
  start(notice);
}

document.documentElement.dataset.theme = localStorage.getItem(themeKey) ?? '';
login.addEventListener('refused', () => leave('Your login is no longer accepted. Log in again.'));
addEventListener('keydown', onShortcut);
start();
