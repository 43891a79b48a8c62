"""Uses three nodes through Qpid Proton. Its arguments are their AMQP URLs."""

import sys
import unittest
import uuid

from proton import Delivery, Message, Terminus, int32, symbol
from proton.handlers import MessagingHandler, TransactionHandler
from proton.reactor import Container, Copy, DurableSubscription, ReceiverOption, Selector
from proton.utils import BlockingConnection, LinkDetached

URLS = sys.argv[1:]
PATIENCE = 60
LOGIN = {"allowed_mechs": "PLAIN", "allow_insecure_mechs": True}


class Topic(ReceiverOption):
    def __init__(self, timeout=0):
        self.timeout = timeout

    def apply(self, receiver):
        receiver.source.capabilities.put_object(symbol("topic"))
        if self.timeout:
            receiver.source.timeout = self.timeout
            receiver.source.expiry_policy = Terminus.EXPIRE_WITH_LINK


class Transfer(MessagingHandler, TransactionHandler):
    """Moves one message in a transaction: it aborts the first try, and commits the second."""

    def __init__(self, source, target):
        super().__init__(prefetch=0, auto_accept=False)
        self.source, self.target, self.events = source, target, []

    def on_start(self, event):
        self.container = event.container
        self.connection = event.container.connect(URLS[1], reconnect=False, **LOGIN)
        self.receiver = event.container.create_receiver(self.connection, self.source)
        self.sender = event.container.create_sender(self.connection, self.target)
        event.container.declare_transaction(self.connection, handler=self)

    def on_transaction_declared(self, event):
        self.transaction = event.transaction
        self.receiver.flow(1)

    def on_message(self, event):
        self.transaction.send(self.sender, Message(body=event.message.body.upper()))
        self.transaction.accept(event.delivery)
        (self.transaction.commit if self.events else self.transaction.abort)()

    def on_transaction_aborted(self, event):
        self.events.append("aborted")
        self.container.declare_transaction(self.connection, handler=self)

    def on_transaction_committed(self, event):
        self.events.append("committed")
        self.connection.close()

    def on_transaction_commit_failed(self, event):
        self.connection.close()


class Proton(unittest.TestCase):
    def setUp(self):
        self.name = self.id().split(".")[-1]

    def connect(self, node, container_id=None, **options):
        container = Container()
        container.container_id = container_id or str(uuid.uuid4())
        connection = BlockingConnection(URLS[node], timeout=PATIENCE, container=container, **LOGIN, **options)
        self.addCleanup(connection.close)
        return connection

    def send(self, address, *bodies):
        sender = self.connect(0).create_sender(address)
        for n, body in enumerate(bodies):
            sender.send(Message(body=body, durable=True, properties={"n": n}))

    def drain(self, connection, receiver, credit):
        receiver.link.drain(credit)
        connection.wait(lambda: not receiver.link.draining() and not receiver.link.queued)
        return [message for message, _ in receiver.fetcher.incoming]

    def contents(self, address, *options):
        connection = self.connect(2)
        return self.drain(connection, connection.create_receiver(address, credit=0, options=[Copy(), *options]), 1000)

    def test_types_survive(self):
        receiver = self.connect(1, heartbeat=30).create_receiver(self.name)
        sender = self.connect(0).create_sender(self.name)
        for body in ["é", b"\xff", {"a": [1, 2.5, None]}, [int32(1), symbol("b")], None, "x" * 3_000_000]:
            sent = Message(body=body, id=uuid.uuid4(), subject="s", ttl=600, priority=9, properties={"k": int32(1)})
            sender.send(sent)
            got = receiver.receive()
            receiver.accept()
            for field in ["body", "id", "subject", "ttl", "priority", "properties"]:
                self.assertEqual(getattr(got, field), getattr(sent, field))
            self.assertTrue(got.first_acquirer)

    def test_browse_ends_on_an_empty_drain(self):
        self.send(self.name, *"abcde")
        connection = self.connect(1)
        browser = connection.create_receiver(self.name, credit=0, options=Copy())
        self.assertEqual([len(self.drain(connection, browser, 2)) for _ in range(4)], [2, 4, 5, 5])
        self.assertEqual(browser.fetcher.incoming[4][0].instructions["x-browse-offset"], 4)
        self.assertEqual([m.body for m in self.contents(self.name, Selector("n > 2"))], ["d", "e"])
        receiver = connection.create_receiver(self.name, name="consumer")
        for body in "abcde":
            message = receiver.receive()
            self.assertEqual((message.body, message.first_acquirer), (body, True))

    def test_overflow(self):
        sender = self.connect(1).create_sender("/queues/one-at-most")
        sender.send(Message(body="fits"))
        delivery = sender.send(Message(body="does not"), error_states=[])
        self.assertEqual((delivery.remote_state, delivery.remote.condition.name), (Delivery.REJECTED, "amqp:resource-limit-exceeded"))
        self.assertIn("qpid.max_count", delivery.remote.condition.description)

    def test_unknown_queue(self):
        with self.assertRaises(LinkDetached) as refusal:
            self.connect(0).create_receiver("/queues/none")
        self.assertEqual(refusal.exception.condition, "amqp:not-found")

    def test_subscriptions_resume_on_another_node(self):
        for name, options in {"timed": [Topic(timeout=600)], "durable": [Topic(), DurableSubscription()]}.items():
            first = self.connect(1, "subscriber")
            first.create_receiver(self.name, name=name, options=options)
            first.close()
            self.send(self.name, name)
            receiver = self.connect(2, "subscriber").create_receiver(self.name, name=name, options=options)
            self.assertEqual(receiver.receive().body, name)
            self.assertEqual(receiver.link.remote_source.timeout, options[0].timeout)

    def test_request_and_reply_through_the_relay(self):
        client, server = self.connect(0), self.connect(1)
        replies = client.create_receiver(None, dynamic=True)
        client.create_sender(self.name).send(Message(body="ping", reply_to=replies.link.remote_source.address))
        request = server.create_receiver(self.name).receive()
        server.create_sender(None).send(Message(address=request.reply_to, body="pong"))
        self.assertEqual(replies.receive().body, "pong")

    def test_transaction(self):
        self.send(self.name, "a")
        transfer = Transfer(self.name, "moved")
        Container(transfer).run()
        self.assertEqual(transfer.events, ["aborted", "committed"])
        self.assertEqual([[m.body for m in self.contents(queue)] for queue in [self.name, "moved"]], [[], ["A"]])


unittest.main(argv=sys.argv[:1])
