// Reads a queue by position. The node keeps no cursor, so all of it is here.

import { get } from '../api.js';

export const pageSize = 25;

/** How much of each body a page brings. The rest is fetched for the message that is opened. */
const previewBytes = 2048;

/** Reads with one filter, {selector, include}, until the signal aborts. */
export function cursor(resource, filter, signal) {
  // An end of 0 would mean "no view yet", and count from the queue's start.
  const between = (start, end, limit) => get(`${resource}/browse`, {
    ...filter, start, end: end ?? start + 1, snapshot: end !== undefined, limit, truncate: previewBytes,
  }, signal);

  return {
    /** The page from a position on. */
    from: position => between(position, undefined, pageSize),

    /**
     * The page that ends before stop, and begins no earlier than floor. Browsing
     * only goes forward, so it steps back by windows, which widen over holes and
     * narrow where one holds too many.
     */
    async before(stop, floor = 0) {
      const most = 4 * pageSize;
      let reply = await get(`${resource}/browse`, { truncate: 1 }, signal);
      let messages = [];
      // What arrives during the steps is not looked at, so the page must not claim to cover it.
      const { end } = reply;
      stop = Math.min(stop, end);
      for (let width = pageSize; messages.length < pageSize && stop > Math.max(floor, reply.start);) {
        const start = Math.max(floor, reply.start, stop - width);
        reply = await between(start, stop, most + 1);
        if (reply.messages.length > most) {
          width = Math.ceil((stop - start) / 4);
        } else {
          messages = [...reply.messages, ...messages];
          [stop, width] = [start, width * 3];
        }
      }
      return { ...reply, end, missed: 0, messages: messages.slice(-pageSize) };
    },
  };
}

/** Returns a message with all of its body, or undefined if it has left the queue. */
export async function whole(resource, queueID, position, signal) {
  const query = { queue_id: queueID, start: position, end: position + 1, snapshot: true, include: 'unacked,delayed' };
  return (await get(`${resource}/browse`, query, signal)).messages[0];
}
