// A work queue with competing workers, a refused publish, and a cancelled consumer.
import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import amqp from 'amqplib';

setTimeout(() => assert.fail('timed out'), 60_000).unref();

const connection = await amqp.connect(`${process.env.AMQP_URL}?heartbeat=5&frameMax=8192`);
const publisher = await connection.createConfirmChannel();
await publisher.assertExchange('images', 'headers');
await publisher.assertQueue('thumbnails', { maxPriority: 3, deadLetterExchange: '', deadLetterRoutingKey: 'broken' });
await publisher.assertQueue('broken');
await publisher.bindQueue('thumbnails', 'images', '', { 'x-match': 'all', format: 'png', width: 640 });

const images = Array.from({ length: 300 }, (_, n) => randomBytes(n * 100));
images.forEach((image, n) => publisher.publish('images', '', image, {
  persistent: true, priority: n % 4, messageId: String(n), headers: { format: 'png', width: 640, scale: 0.5 },
}));
await publisher.waitForConfirms();
assert.equal((await publisher.checkQueue('thumbnails')).messageCount, images.length);

const seen = new Set();
const workers = await Promise.all([1, 2, 3].map(() => connection.createChannel()));
await new Promise((finished) => workers.forEach(async (worker) => {
  await worker.prefetch(5);
  await worker.consume('thumbnails', (message) => {
    const n = Number(message.properties.messageId);
    assert.deepEqual(message.content, images[n]);
    if (n % 7 === 0 && !message.fields.redelivered) return worker.nack(message);
    assert(!seen.has(n), `image ${n} came twice`);
    if (n === 5) worker.reject(message, false);
    else worker.ack(message);
    if (seen.add(n).size === images.length) finished();
  });
}));
await Promise.all(workers.map((worker) => worker.close()));
assert.equal((await publisher.checkQueue('thumbnails')).messageCount, 0);
const letter = await publisher.get('broken', { noAck: true });
assert.equal(letter.properties.headers['x-death'][0].reason, 'rejected');

const { queue } = await publisher.assertQueue('', { exclusive: true, maxLength: 0, arguments: { 'x-overflow': 'reject-publish' } });
assert(await new Promise((answer) => publisher.sendToQueue(queue, Buffer.from('no room'), {}, answer)), 'a full queue confirmed');

const cancelled = new Promise((answer) => publisher.consume('broken', answer));
await publisher.deleteQueue('broken');
assert.equal(await cancelled, null);
await connection.close();
