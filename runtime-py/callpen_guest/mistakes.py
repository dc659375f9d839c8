"""Two mistakes that would otherwise show only in a later cell, or with an error that does not name the cause."""

import gc
import inspect
import os
from collections.abc import Collection
from contextlib import suppress
from itertools import islice
from traceback import walk_tb
from types import CoroutineType
from typing import Any

# As in `calls = [(name, {"fee": charge(name)}) for name in names]`.
_DEEPEST_LOOK = 3
# By id, since the code's own classes may do anything when they are compared.
_COLLECTIONS = {id(kind) for kind in (list, tuple, dict, set)}


class UnawaitedCalls:
    """Reports `r = charge()` when its cell ends, as Python does when a script exits.

    Python would warn only when `r` gets another value. That may be in `r = await charge()`, whose reader would then
    think that the charge was still to be made.
    """

    def __init__(self, namespace: dict[str, Any]) -> None:
        self._namespace = namespace
        # They are kept alive, so that Python never warns of them. A later cell can still await them.
        self._reported: set[Any] = set()

    def report(self) -> None:
        # Python shows a warning once for each line number, and every cell's lines start at 1.
        self._namespace.pop("__warningregistry__", None)
        with suppress(MemoryError, OSError, RuntimeError):  # A thread may change a dict meanwhile.
            self._reported = set(filter(_is_unstarted, self._reported))
            # The search of all objects takes long with a large library or much data, so it needs a reason.
            if not any(self._shows_new_call(value, _DEEPEST_LOOK) for value in list(self._namespace.values())):
                return
            unstarted = set(filter(_is_unstarted, gc.get_objects()))
            names = {each.__qualname__ for each in unstarted - self._reported}
            self._reported = unstarted
            for name in sorted(names & self._namespace.keys()):
                os.write(2, f"RuntimeWarning: coroutine '{name}' was never awaited\n".encode())

    def _shows_new_call(self, value: Any, depth: int) -> bool:
        """Looks only at the two ends of a collection: a loop leaves all of its calls, or its last ones."""
        kind = type(value)
        if kind is CoroutineType:
            return _is_unstarted(value) and value not in self._reported
        if depth == 0 or id(kind) not in _COLLECTIONS:
            return False
        members = value.values() if kind is dict else value
        ends = [*islice(members, 2), *(() if kind is set else islice(reversed(members), 1))]
        return any(self._shows_new_call(each, depth - 1) for each in ends)


def _is_unstarted(value: object) -> bool:
    return type(value) is CoroutineType and inspect.getcoroutinestate(value) == inspect.CORO_CREATED


def explain_hidden_tools(error: BaseException, tools: Collection[str], namespace: dict[str, Any]) -> list[str]:
    """Hints for code that calls a tool after giving its name to a variable, as in `total = await total()`."""
    if type(error) not in (TypeError, UnboundLocalError) or not error.args or not error.__traceback__:
        return []
    code = [*walk_tb(error.__traceback__)][-1][0].f_code
    message, cure = error.args[0], "Give the variable another name."
    if type(message) is not str:
        return []
    if isinstance(error, UnboundLocalError):
        hidden = [name for name in code.co_varnames if name in tools and f"'{name}'" in message]
        return [f"{name} is a tool, but {code.co_name} has a variable of that name. {cure}" for name in hidden]
    hints = []
    for name in code.co_names:
        if name in tools and name in namespace and message == _not_callable(namespace[name]):
            spare = f"{name}_value"
            while spare in namespace or spare in tools:
                spare += "_"
            # The next cell binds every tool whose name is free.
            namespace[spare] = namespace.pop(name)
            hints.append(f"{name} is a tool, but a variable had taken its name. That variable is now called {spare}.")
    return hints


def _not_callable(value: object) -> str:
    return f"'{type(value).__name__}' object is not callable"
