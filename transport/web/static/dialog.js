// Modal forms, and confirmations.

import { parseExact } from './api.js';
import { h } from './dom.js';
import { actions, button, errorSlot } from './widgets.js';

export const field = (label, control, hint) => h('label.field', null, h('span', null, label), control, hint && h('small', null, hint));

export const input = (name, attributes) => h('input', { name, autocomplete: 'off', autocapitalize: 'off', spellcheck: 'false', ...attributes });

export const textarea = (name, rows, placeholder, text) => h('textarea', { name, rows, placeholder, spellcheck: 'false' }, text);

export const select = (name, options, chosen) => h('select', { name },
  options.map(option => h('option', { value: option, selected: option === chosen }, option)));

/** Reads a field that holds a JSON object, or nothing. */
export function objectIn(text, label) {
  let value;
  try {
    value = parseExact(text.trim() || '{}');
  } catch (error) {
    throw new Error(`${label}: ${error.message}`, { cause: error });
  }
  if (!text.trim() || text.trim().startsWith('{')) return value;
  throw new Error(`${label}: expected a JSON object, such as {"key": "value"}.`);
}

/**
 * Opens a form. Submit gets its values. If it throws, the form stays open with
 * the error and all that was typed. Without submit the dialog only informs.
 */
export function dialog({ title, content, verb, danger, submit }) {
  const [problem, showProblem] = errorSlot();
  const go = submit && h('button', { class: danger ? 'danger solid' : 'solid' }, verb);
  // What destroys something is never one stray Enter away.
  const cancel = button(submit ? 'Cancel' : 'Close', () => element.close(), { autofocus: danger });
  const form = h('form', { onsubmit, onkeydown }, h('h2', null, title), content, problem, actions(cancel, go));
  const element = h('dialog', { onclose: () => element.remove() }, form);

  function onkeydown(event) {
    if (event.key === 'Enter' && (event.ctrlKey || event.metaKey)) form.requestSubmit();
  }
  async function onsubmit(event) {
    event.preventDefault();
    if (!go || go.disabled) return;
    go.disabled = true;
    form.ariaBusy = 'true';
    cancel.textContent = 'Hide'; // the request cannot be taken back
    showProblem(null);
    try {
      await submit(Object.fromEntries(new FormData(form)));
      element.close();
    } catch (error) {
      showProblem({ message: error.message });
      // It was closed while the request was under way, and the failure must not go unseen.
      if (!element.isConnected) dialog({ title, content: problem });
    }
    go.disabled = false;
    form.ariaBusy = 'false';
    cancel.textContent = 'Cancel';
  }
  document.body.append(element);
  element.showModal();
}

export const confirm = (title, text, verb, submit) => dialog({ title, content: h('p', null, text), verb, danger: true, submit });
