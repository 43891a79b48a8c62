"""Orders are processed with retries and a transaction, and a server answers by direct reply-to."""

import datetime
import decimal
import os
import time

import pika

parameters = pika.URLParameters(os.environ["AMQP_URL"])


def take(channel, queue, **options):
    for method, properties, body in channel.consume(queue, inactivity_timeout=60, **options):
        assert method, f"nothing came from {queue}"
        yield method, properties, body


def orders(connection):
    channel = connection.channel()
    channel.confirm_delivery()
    channel.exchange_declare("shop", "topic", durable=True)
    for queue, target, more in [("orders", "orders.wait", {}), ("orders.wait", "orders", {"x-message-ttl": 20})]:
        channel.queue_declare(queue, durable=True, arguments={"x-dead-letter-exchange": "", "x-dead-letter-routing-key": target, **more})
    channel.queue_declare("invoices", durable=True, arguments={"x-queue-type": "quorum"})
    channel.queue_bind("orders", "shop", "order.*")
    headers = {"price": decimal.Decimal("9.95"), "at": datetime.datetime(2026, 1, 2), "raw": b"\xff", "big": 2**40, "tags": ["é", None]}
    for n in range(200):
        channel.basic_publish("shop", "order.new", str(n), pika.BasicProperties(delivery_mode=2, headers=headers), mandatory=True)
    try:
        channel.basic_publish("shop", "refund.new", "lost?", mandatory=True)
        raise AssertionError("an unroutable message was not returned")
    except pika.exceptions.UnroutableError as error:
        assert error.messages[0].body == b"lost?"

    worker, done = connection.channel(), set()
    worker.basic_qos(prefetch_count=10)
    worker.tx_select()
    for method, properties, body in take(worker, "orders"):
        assert {key: properties.headers[key] for key in headers} == headers, properties.headers
        if int(body) % 10 == 0 and "x-death" not in properties.headers:
            worker.basic_reject(method.delivery_tag, requeue=False)
        else:
            worker.basic_publish("", "invoices", body)
            worker.basic_ack(method.delivery_tag)
            done.add(body)
        worker.tx_commit()
        if len(done) == 200:
            break
    worker.close()
    assert channel.queue_declare("invoices", passive=True).method.message_count == 200
    assert channel.queue_declare("orders", passive=True).method.message_count == 0


def rpc(connection):
    with pika.BlockingConnection(parameters) as other:
        server, client, replies = other.channel(), connection.channel(), []
        server.queue_declare("rpc", auto_delete=True)
        client.basic_consume("amq.rabbitmq.reply-to", lambda _c, _m, _p, body: replies.append(body), auto_ack=True)
        large = os.urandom(1 << 20)
        client.basic_publish("", "rpc", large, pika.BasicProperties(reply_to="amq.rabbitmq.reply-to"))
        _, properties, body = next(take(server, "rpc", auto_ack=True))
        server.basic_publish("", properties.reply_to, body[::-1])
        deadline = time.monotonic() + 60
        while not replies and time.monotonic() < deadline:
            connection.process_data_events(time_limit=1)
        assert replies == [large[::-1]]


with pika.BlockingConnection(parameters) as connection:
    orders(connection)
    rpc(connection)
    try:
        connection.channel().queue_declare("orders", durable=False)
        raise AssertionError("a different declaration was accepted")
    except pika.exceptions.ChannelClosedByBroker as error:
        assert error.reply_code == 406
