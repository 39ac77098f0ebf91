"""The library awaits nothing, so it must not take work that has yet to be awaited for work done."""

import inspect


def finished[T](result: T) -> T:
    """What one of the application's functions returned, unless that was a coroutine or another awaitable."""
    if inspect.isawaitable(result):
        if inspect.iscoroutine(result):
            result.close()
        raise TypeError("the function returned an awaitable; it must do its work before it returns")
    return result
