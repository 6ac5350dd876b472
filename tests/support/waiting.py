"""Waiting for what other processes do. The limits only end a failing test; none is a claim about speed."""

import time

PATIENCE = 60


def eventually(check, seconds=PATIENCE):
    """Poll until `check` returns something true, and return that. It may also fail by an assertion until then."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            value = check()
            assert value, f"still {value!r} after {seconds} s"
        except AssertionError:
            if time.monotonic() > deadline:
                raise
            time.sleep(0.05)
        else:
            return value


def stays(check, seconds=1):
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        assert check()
        time.sleep(0.05)
