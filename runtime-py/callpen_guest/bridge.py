"""Sends calls to the host in waves, and brings each answer to the await that made it, in any loop or thread."""

import asyncio
import binascii
import json
import os
import socket
import threading
from contextlib import suppress
from contextvars import ContextVar
from itertools import islice
from typing import Any

from .messages import LineSplitter, Message, decode
from .reactor import READ_BYTES
from .stubs import Stubs

# Code that polls never lets its loop block, so its calls leave after this many turns.
_MAX_TURNS_BEFORE_WAVE = 1000
_EXCEPTIONS = {error.__name__: error for error in (ValueError, PermissionError, TimeoutError, RuntimeError)}
# The run's number comes first, and apart from the JSON, so that the supervisor can relay a wave without parsing it.
_WAVE = b'%d {"type":"wave","run":%d,"calls":[%b],"cancelled":[%b],"consumed":%d,"blocked":%b}\n'
# Tasks and callbacks inherit it from the cell that made them. Threads do not.
_run_of_caller: ContextVar[int] = ContextVar("run")


class Bridge:
    def __init__(self, channel: socket.socket, namespace: dict[str, Any]) -> None:
        self._channel = channel
        self._lines = LineSplitter()
        self.stubs = Stubs(namespace, self._call)
        self._lock = threading.RLock()
        self._leftover_threads: set[int | None] = set()
        self._forked = False
        os.register_at_fork(after_in_child=self._note_fork)
        self._run = 0
        self._limits: Message = {}
        self._last_id = 0
        self._consumed = 0
        self._waiting: dict[int, asyncio.Future[Message]] = {}
        self._unsent: dict[int, bytes] = {}
        self._cancelled: list[int] = []
        self._has_news = False

    def begin(self, request: Message) -> None:
        with self._lock:
            self._leftover_threads = {thread.native_id for thread in threading.enumerate()}
            self._leftover_threads.discard(threading.get_native_id())
            self._run, self._limits, self._consumed = request["run"], request["limits"], 0
            _run_of_caller.set(self._run)
            self.stubs.bind(request["stubs"], "partial" in request)

    def end(self) -> None:
        if self._forked:
            return
        with self._lock:
            self._run, self._has_news = 0, False
            for call_id in list(self._waiting):
                self._deliver({"id": call_id, "raises": "RuntimeError", "message": "The run of this call has ended."})
            self._unsent.clear()
            self._cancelled.clear()

    async def _call(self, name_json: bytes, input_json: bytes) -> str | bytes:
        if self._forked:
            raise RuntimeError("Tools cannot be called from a child process.")
        if len(input_json) > self._limits["callBytes"]:
            raise _too_large(json.loads(name_json), len(input_json), self._limits["callBytes"])
        loop = asyncio.get_running_loop()
        if not hasattr(loop, "_callpen_attached"):
            self._attach(loop)
        future: asyncio.Future[Message] = asyncio.Future(loop=loop)
        with self._lock:
            if self._is_leftover():
                raise RuntimeError("A task or thread left over from an earlier run cannot call tools.")
            call_id = self._last_id = self._last_id + 1
            self._waiting[call_id] = future
            self._unsent[call_id] = b'{"id":%d,"name":%b,"input":%b}' % (call_id, name_json, input_json)
            self._has_news = True
        try:
            answer = await future
        except BaseException:
            self._cancel(call_id)
            raise
        if "text" in answer:
            return binascii.a2b_base64(answer["text"]) if "base64" in answer else str(answer["text"])
        raise _with_cause(_EXCEPTIONS[answer["raises"]](answer["message"]), failedCall=call_id)

    def _is_leftover(self) -> bool:
        if not self._run or _run_of_caller.get(self._run) != self._run:
            return True
        return bool(self._leftover_threads) and threading.get_native_id() in self._leftover_threads

    def _cancel(self, call_id: int) -> None:
        with self._lock:
            if self._waiting.pop(call_id, None) and self._unsent.pop(call_id, None) is None:
                self._cancelled.append(call_id)
                self._has_news = True

    def _attach(self, loop: asyncio.AbstractEventLoop) -> None:
        # asyncio has no hook for "about to block", but its selector is told how long it may wait.
        selector = loop._selector  # type: ignore[attr-defined]
        select = selector.select
        turns = 0
        just_received = False

        def receive() -> None:
            nonlocal just_received
            just_received = True
            self._receive()

        def send_then_select(timeout: float | None = None) -> Any:
            nonlocal turns, just_received
            if just_received:
                just_received = False
                if timeout == 0:  # The turn that wakes the callers need not poll again.
                    return ()
            if self._has_news and not self._forked:
                turns += 1
                if timeout != 0 or turns > _MAX_TURNS_BEFORE_WAVE:
                    turns = 0
                    self._send_wave()
            return select(timeout)

        selector.select = send_then_select
        loop.add_reader(self._channel.fileno(), receive)
        vars(loop)["_callpen_attached"] = True

    def _send_wave(self) -> None:
        with self._lock:
            self._has_news = False
            if not self._waiting and not self._cancelled:
                return
            # Calls past the limit wait here until answers make room.
            room = self._limits["callsInFlight"] - (len(self._waiting) - len(self._unsent))
            calls: list[bytes] = []
            size = 0
            for call_id in list(self._unsent if len(self._unsent) <= room else islice(self._unsent, max(room, 0))):
                call = self._unsent.pop(call_id)
                if calls and size + len(call) > self._limits["callBytes"]:
                    self._write_wave(calls, blocked=False)
                    calls, size = [], 0
                calls.append(call)
                size += len(call) + 1
            self._write_wave(calls, blocked=True)

    def _write_wave(self, calls: list[bytes], blocked: bool) -> None:
        cancelled = ",".join(map(str, self._cancelled)).encode() if self._cancelled else b""
        self._cancelled.clear()
        flag = b"true" if blocked else b"false"
        self._channel.sendall(_WAVE % (self._run, self._run, b",".join(calls), cancelled, self._consumed, flag))

    def _receive(self) -> None:
        if self._forked:
            return
        with self._lock:
            try:
                chunk = self._channel.recv(READ_BYTES, socket.MSG_DONTWAIT)
            except BlockingIOError:  # Another thread's loop was faster.
                return
            for line in self._lines.feed(chunk):
                message = decode(line)
                if message["run"] != self._run:
                    continue
                if message["type"] == "rebind":
                    self.stubs.bind(message["stubs"], "partial" in message)
                    continue
                for answer in message["answers"]:
                    self._deliver(answer)
                self._consumed, self._has_news = max(self._consumed, message["sent"]), True

    def _deliver(self, answer: Message) -> None:
        future = self._waiting.pop(answer["id"], None)
        if future is None:
            return
        if future.get_loop() is asyncio._get_running_loop():
            _settle(future, answer)
        else:
            with suppress(RuntimeError):  # Its loop has closed.
                future.get_loop().call_soon_threadsafe(_settle, future, answer)

    def _note_fork(self) -> None:
        self._forked = True


def _settle(future: asyncio.Future[Message], answer: Message) -> None:
    if not future.done():
        future.set_result(answer)


def _too_large(name: str, size: int, limit: int) -> Exception:
    error = ValueError(f"The input of {name} is {size} bytes, over the limit of {limit} (limits.callBytes).")
    return _with_cause(error, exhausted="callBytes")


def _with_cause(error: Exception, **cause: object) -> Exception:
    """If the error goes uncaught, `cause` joins the run's `finished` message."""
    vars(error)["_callpen_cause"] = cause
    return error
