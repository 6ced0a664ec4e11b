"""Runs each contender in a process of its own, which is stopped while it is not its turn.

Every runtime here keeps threads spinning after a call, and those would steal from the next.
"""

import ctypes
import multiprocessing
import os
import signal
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection, wait
from typing import Any

import numpy as np
import torch
from contenders import Call, Task

TURN_SECONDS = 0.1
FEWEST_ROUNDS = 3
PR_SET_PDEATHSIG = 1


def serve(connection: Connection, prepare: Callable[[Task], Call], task: Task) -> None:
    """Sends the first result, and then for each turn the time of its best call."""
    # A stopped process would otherwise outlive a parent that is killed.
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
    warnings.simplefilter("ignore", FutureWarning)
    torch.set_num_threads(task.threads)
    call = prepare(task)
    result = np.array(np.asarray(call()))
    call()
    connection.send(result)
    while connection.recv():
        times: list[float] = []
        while len(times) < 2 or sum(times) < TURN_SECONDS:
            start = time.perf_counter()
            call()
            times.append(time.perf_counter() - start)
        connection.send(min(times))


class Runner:
    def __init__(self, prepare: Callable[[Task], Call], task: Task) -> None:
        self.name = prepare.__name__
        self.result: Any = None
        self.times: list[float] = []
        # A fork saves the imports, which take seconds. This process must start no threads.
        self.connection, theirs = multiprocessing.Pipe()
        self._process = multiprocessing.get_context("fork").Process(
            target=serve, args=(theirs, prepare, task)
        )
        self._process.start()
        theirs.close()

    def await_result(self) -> None:
        self.result = self._receive()

    def take_turn(self) -> None:
        self._signal(signal.SIGCONT)
        with suppress(ConnectionError):
            self.connection.send(True)
        self.times.append(self._receive())

    def close(self) -> None:
        self._process.kill()
        self._process.join()

    def _receive(self) -> Any:  # noqa: ANN401
        try:
            answer = self.connection.recv()
        except (EOFError, ConnectionError):
            self._process.join()
            raise SystemExit(f"{self.name} ended with status {self._process.exitcode}") from None
        self._signal(signal.SIGSTOP)
        return answer

    def _signal(self, number: signal.Signals) -> None:
        assert self._process.pid is not None
        os.kill(self._process.pid, number)


@contextmanager
def prepared(ways: list[Callable[[Task], Call]], task: Task) -> Iterator[list[Runner]]:
    """Runners that have compiled their network, side by side, and have their first result."""
    runners = [Runner(way, task) for way in ways]
    try:
        waiting = list(runners)
        while waiting:
            ready = wait([runner.connection for runner in waiting])
            for runner in [runner for runner in waiting if runner.connection in ready]:
                runner.await_result()
                waiting.remove(runner)
        yield runners
    finally:
        for runner in runners:
            runner.close()


def race(runners: list[Runner], seconds: float) -> None:
    end = time.perf_counter() + seconds
    while len(runners[0].times) < FEWEST_ROUNDS or time.perf_counter() < end:
        for runner in runners:
            runner.take_turn()
