"""Cached properties."""

import threading

from nnapi_shim._cached import cached_property


def test_a_thread_that_never_finishes_holds_up_nobody():
    """As in a forked child, where that thread is gone."""
    entered, released = threading.Event(), threading.Event()

    class Holder:
        @cached_property
        def value(self):
            if threading.current_thread() is stuck:
                entered.set()
                released.wait()
            return object()

    holder = Holder()
    stuck = threading.Thread(target=lambda: holder.value, daemon=True)
    stuck.start()
    entered.wait()
    first = holder.value
    released.set()
    stuck.join()
    assert holder.value is first
