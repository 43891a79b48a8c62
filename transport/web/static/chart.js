// Live charts of what a page has seen since it was opened.

import { h, patch, svg } from './dom.js';
import * as format from './format.js';

const shortestMillis = 30_000;
const longestMillis = 300_000;
/** Samples further apart than this are not joined: nothing is known of the time between. */
const gapMillis = 6000;

/** Rounds up to a top whose half is a round number too. */
function ceiling(n) {
  const power = 10 ** Math.floor(Math.log10(Math.max(n, 2)));
  return power * [1, 2, 3, 4, 6, 8, 10].find(step => step * power >= Math.max(n, 2));
}

/** A chart of a few series. With rates, it is given counters and shows how fast they rise. */
function chart(title, labels, rates) {
  const show = rates ? format.rate : format.count;
  const legend = h('div.legend');
  const plot = h('div.plot', { onpointermove, onpointerleave: onpointermove });
  const samples = [];
  let counters, pointer;

  function onpointermove(event) {
    const box = plot.getBoundingClientRect();
    pointer = event.type === 'pointerleave' ? undefined : (event.clientX - box.left) / box.width;
    draw();
  }

  function add(values) {
    const at = performance.now();
    if (rates) {
      const before = counters;
      // A refresh right after a poll would make one message look like a burst.
      if (before && at - before.at < 500) return;
      counters = { at, values };
      if (!before || at - before.at > gapMillis) return;
      values = values.map((value, i) => Math.max(0, value - before.values[i]) * 1000 / (at - before.at));
    }
    samples.push({ at, values });
    while (samples[0].at < at - longestMillis) samples.shift();
    draw();
  }

  function draw() {
    const latest = samples.at(-1) ?? { at: 0, values: labels.map(() => 0) };
    const span = Math.max(shortestMillis, latest.at - (samples[0]?.at ?? 0));
    const top = ceiling(Math.max(0, ...samples.flatMap(sample => sample.values)));
    const x = sample => 100 - 100 * (latest.at - sample.at) / span;
    const shown = (pointer !== undefined && samples.find(sample => x(sample) >= 100 * pointer)) || latest;
    const runs = [];
    samples.forEach((sample, i) => {
      if (i === 0 || sample.at - samples[i - 1].at > gapMillis) runs.push([]);
      runs.at(-1).push(sample);
    });
    const lines = labels.map((_, i) => svg('g', { class: `series-${i}` }, runs.map(run => {
      const points = run.map(sample => `${x(sample).toFixed(2)},${(100 - 100 * sample.values[i] / top).toFixed(2)}`).join(' ');
      return [svg('polygon', { points: `${x(run[0])},100 ${points} ${x(run.at(-1))},100` }), svg('polyline', { points })];
    })));
    patch(legend, labels.map((label, i) => h('span', { class: `series-${i}` }, label, h('b', null, samples.length ? show(shown.values[i]) : '–'))));
    patch(plot,
      svg('svg', { viewBox: '0 0 100 100', preserveAspectRatio: 'none', role: 'img', 'aria-label': title },
        svg('path', { class: 'grid', d: 'M0 0H100M0 50H100M0 100H100' }), lines.reverse(),
        shown !== latest && svg('path', { class: 'cursor', d: `M${x(shown)} 0V100` })),
      h('span.top', null, format.compact(top)), h('span.middle', null, format.compact(top / 2)),
      h('span.since', null, `${format.duration(span)} ago`),
      h('span.until', null, shown === latest ? 'now' : `${format.duration(latest.at - shown.at)} ago`));
  }

  draw();
  return { add, element: h('section.card.chart', null, h('header', null, h('h2', null, title), legend), plot) };
}

/** The charts of rates and depth, fed with a queue or with the overview's totals. */
export function messageCharts() {
  const rates = chart('Rates', ['Published', 'Delivered', 'Acked'], true);
  const depth = chart('Depth', ['Ready', 'Unacked'], false);
  return {
    element: h('div.columns', null, rates.element, depth.element),
    add(totals, stats) {
      rates.add([stats?.publish ?? 0, stats?.deliver_get ?? 0, stats?.ack ?? 0]);
      depth.add([totals.messages_ready, totals.messages_unacknowledged]);
    },
  };
}
