"""Hold a stop signal back until the work is safe, then let it take its course.

Whoever listened before decides what the signal means. submitit requeues the job on USR2 and
ignores TERM; with no listener the process ends.
"""

import signal
import sys
import threading
import time
from typing import Any

NAMES = ("SIGINT", "SIGTERM", "SIGUSR1", "SIGUSR2")
SIGNALS = [number for number in signal.Signals if number.name in NAMES]
ECHO_SECONDS = 1
"""One Ctrl-C reaches a rank twice, from the terminal and from its parent."""


class HeldSignals:
    def __init__(self) -> None:
        self.received = 0
        self._received_at = 0.0
        is_main = threading.current_thread() is threading.main_thread()
        self._earlier = {number: signal.getsignal(number) for number in SIGNALS if is_main}

    def hold(self) -> None:
        for number, handler in self._earlier.items():
            if handler != signal.SIG_IGN:
                signal.signal(number, self._note)

    def release(self) -> None:
        for number, handler in self._earlier.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)

    def deliver(self, number: int) -> None:
        """Returns only if the earlier listener chooses to go on."""
        self.received = 0
        handler = self._earlier.get(signal.Signals(number))
        if not callable(handler) or handler is signal.default_int_handler:
            sys.exit(128 + number)
        handler(number, None)

    def _note(self, number: int, frame: Any) -> None:
        if self.received == number == signal.SIGINT:
            if time.monotonic() - self._received_at > ECHO_SECONDS:
                sys.exit(128 + number)
        elif number != signal.SIGTERM or not self.received:  # TERM must not hide a requeue
            self.received, self._received_at = number, time.monotonic()
