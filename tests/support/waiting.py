import time

PATIENCE = 40


def wait_for(condition, timeout=PATIENCE, describe=None):
    """Return the first true value of `condition()`."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"still not true after {timeout} s: {describe() if describe else condition}")
        time.sleep(0.03)
    return value


def wait_until_equal(read, expected, timeout=PATIENCE):
    wait_for(lambda: read() == expected, timeout, lambda: f"{read()!r} == {expected!r}")
