"""A Celery application. Run as a script, it gives work to two workers and checks the results."""

import os
import time

from celery import Celery, chain, group

app = Celery("celery_job", broker=os.environ["AMQP_URL"], backend="rpc://")
app.conf.update(
    worker_prefetch_multiplier=1,
    task_acks_late=True,
    task_queue_max_priority=5,
    worker_send_task_events=True,
    broker_transport_options={"confirm_publish": True},
)


class Unlucky(Exception):
    pass


@app.task(name="add")
def add(x, y):
    return x + y


@app.task(name="clock")
def clock():
    return time.time()


@app.task(name="flaky", bind=True, max_retries=3)
def flaky(self, failures):
    if self.request.retries < failures:
        raise self.retry(exc=Unlucky(), countdown=0.1)
    return self.request.retries


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "timed out"


def main():
    workers = ["n2@test", "n3@test"]
    inspect = app.control.inspect(timeout=2, destination=workers)
    until(lambda: sorted(inspect.ping() or {}) == workers)
    until(lambda: all("add" in (inspect.registered() or {}).get(w, []) for w in workers))

    assert group(add.s(n, n) for n in range(100))().get(timeout=60) == [2 * n for n in range(100)]
    assert chain(add.s(1, 2), add.s(3), add.s(4))().get(timeout=60) == 10
    assert flaky.delay(2).get(timeout=60) == 2

    sent = time.time()
    assert clock.apply_async(countdown=1).get(timeout=60) >= sent + 0.9

    # A worker holds countdown tasks unacked, and raises its prefetch so that other work gets past them.
    for _ in range(10):
        clock.apply_async(countdown=3600)
    assert add.apply_async((2, 3), priority=0).get(timeout=60) == 5
    until(lambda: sum(map(len, (inspect.scheduled() or {}).values())) == 10)


if __name__ == "__main__":
    main()
