// Shortcuts. An element with data-key is clicked by that key or, if it takes text, focused.

import { dialog } from './dialog.js';
import { h } from './dom.js';

const takesText = element => element.matches('textarea, select, input:not([type=checkbox])');

const shortcuts = () => [...document.querySelectorAll('[data-key]')];

export function onShortcut(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || document.querySelector('dialog[open]')) return;
  if (takesText(event.target)) {
    if (event.key === 'Escape') event.target.blur();
    return;
  }
  const element = shortcuts().find(candidate => candidate.dataset.key === event.key);
  if (!element) return;
  event.preventDefault();
  if (takesText(element)) {
    element.focus();
    element.select();
  } else {
    element.click();
  }
}

export function showShortcuts() {
  dialog({
    title: 'Keys on this page',
    content: h('div.shortcuts', null, shortcuts().map(element => (
      h('p', null, h('kbd', null, element.dataset.key), element.ariaLabel ?? element.textContent)))),
  });
}
