"""Runs jobs in processes that clean up after themselves when stopped.

One process per job, since multiprocessing.Pool can hang when it stops workers that handle SIGTERM.
"""

import multiprocessing
import signal
import sys
import traceback
from collections.abc import Callable, Generator, Sequence
from multiprocessing.connection import Connection, wait
from multiprocessing.context import ForkProcess
from types import FrameType
from typing import Any

from fencepost_conformance.errors import SetupError

# The default, a fork server, would import everything again and outlive us. So start no thread before `run`.
_FORK = multiprocessing.get_context("fork")
_ticks: Any = None


def tick() -> None:
    """From inside a job: one more unit of work is done. The count is only for show, so it takes no lock."""
    if _ticks is not None:
        _ticks.value += 1


def run[T](
    jobs: Sequence[Callable[[], T]], processes: int, progress: Callable[[int], None] = lambda ticks: None
) -> Generator[T]:
    """Each job's result, in order. `progress` hears the number of ticks a few times a second."""
    ticks = _FORK.RawValue("q", 0)
    waiting = list(enumerate(jobs))
    running: dict[Any, tuple[int, ForkProcess]] = {}
    results: dict[int, T] = {}
    try:
        for wanted in range(len(jobs)):
            while wanted not in results:
                while waiting and len(running) < processes:
                    index, job = waiting.pop(0)
                    ours, theirs = _FORK.Pipe(duplex=False)
                    process = _FORK.Process(target=_work, args=(job, theirs, ticks))
                    process.start()
                    running[ours] = (index, process)
                    theirs.close()
                progress(ticks.value)
                for pipe in wait(running, 0.2):
                    index, process = running[pipe]
                    results[index] = _received(pipe)
                    process.join()
                    del running[pipe]
            yield results.pop(wanted)
    finally:
        for _, process in running.values():
            process.terminate()
        for _, process in running.values():
            process.join()


def _received(pipe: Any) -> Any:
    try:
        result, error = pipe.recv()
    except EOFError:
        raise SetupError("a worker process was killed") from None
    if error:
        raise error
    return result


def _work(job: Callable[[], object], pipe: Connection, ticks: Any) -> None:
    global _ticks
    _ticks = ticks
    # Only the parent stops a worker, and only once, so that nothing interrupts its cleaning up.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, _stop)
    outcome: tuple[object, Exception | None]
    try:
        outcome = (job(), None)
    except SetupError as error:
        outcome = (None, error)
    except Exception:
        outcome = (None, RuntimeError(f"in a worker process:\n{traceback.format_exc()}"))
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # nothing is left to clean up
    pipe.send(outcome)


def _stop(number: int, frame: FrameType | None) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    sys.exit(1)
