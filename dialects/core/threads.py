"""Background threads for the compiler's own work."""

from collections.abc import Callable
from concurrent.futures import Executor, Future
from threading import Semaphore, Thread
from typing import Any, TypeVar

T = TypeVar("T")


class TaskThreads(Executor):
    """Runs each task on a new thread, `most` at a time, or in the caller if none can be started.

    `ThreadPoolExecutor` refuses all work once the main thread has ended, as a server's may.
    """

    def __init__(self, most: int) -> None:
        self._turns = Semaphore(most)
        self._threads: list[Thread] = []

    def submit(self, task: Callable[..., T], /, *arguments: Any, **keywords: Any) -> Future[T]:
        future: Future[T] = Future()

        def run() -> None:
            try:
                future.set_result(task(*arguments, **keywords))
            except BaseException as error:
                future.set_exception(error)
            finally:
                self._turns.release()

        self._turns.acquire()
        try:
            (thread := Thread(target=run)).start()
            self._threads.append(thread)
        except RuntimeError:
            run()
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        for thread in self._threads if wait else ():
            thread.join()
