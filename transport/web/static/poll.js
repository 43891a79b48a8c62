// Keeps what is on a page fresh.

/** A node that takes longer than this over a poll counts as gone. */
const patienceMillis = 8000;

/**
 * Calls load now, and again a while after each call ends, until the signal
 * aborts. A hidden tab asks nothing. After each call, report gets its error or
 * null. The result calls load at once, in place of a call under way.
 */
export function poll(signal, everyMillis, load, report) {
  let timer, running;
  const stop = () => {
    clearTimeout(timer);
    running?.abort();
  };
  async function run() {
    stop();
    if (signal.aborted) return;
    const mine = running = new AbortController();
    const failure = await load(AbortSignal.any([mine.signal, AbortSignal.timeout(patienceMillis)])).then(() => null, error => error);
    if (mine.signal.aborted) return;
    report(failure);
    timer = setTimeout(() => document.hidden || run(), everyMillis);
  }
  signal.addEventListener('abort', stop);
  document.addEventListener('visibilitychange', () => document.hidden || run(), { signal });
  run();
  return run;
}
