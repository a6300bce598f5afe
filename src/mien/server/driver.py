"""The one thread that steps the engine for all clients."""

import logging
import threading

from mien.engine.scheduler import Scheduler


class Driver:
    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler, self._work, self._stopping = scheduler, threading.Event(), False
        self._thread = threading.Thread(target=self._run, name="mien-engine", daemon=True)
        self._thread.start()

    def wake(self) -> None:
        self._work.set()

    def stop(self) -> None:
        self._stopping = True
        self.wake()
        self._thread.join()

    def _run(self) -> None:
        while self._work.wait() and not self._stopping:
            self._work.clear()
            try:
                self._scheduler.step()
            except Exception as error:  # The scheduler has failed that step's jobs, and waiting ones go on.
                logging.getLogger("mien").error(
                    "A step of the engine failed with a %s.", type(error).__name__
                )
            if self._scheduler.has_urgent_jobs:  # A batch is stepped by its own thread.
                self.wake()
