"""Moves bytes over the link between runs. The host asks for each chunk or awaits each receipt, so none pile up."""

import errno
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress

from . import workspace
from .link import Links
from .messages import Message, encode
from .outputs import Outputs

# protocol/link.ts has the same number.
CHUNK_BYTES = 1 << 19

Sink = Generator[None, bytes, None]


class Transfers:
    def __init__(self, links: Links, outputs: Outputs, before_packing: Callable[[], None]) -> None:
        self._links = links
        self._outputs = outputs
        self._before_packing = before_packing
        self._skill_versions: dict[str, str] = {}
        self._sink: Sink | None = None
        self._source: Generator[bytes, None, None] | None = None

    def handle(self, message: Message) -> None:
        """A `transfer`, `pull` or `chunk` gets exactly one reply."""
        try:
            reply = self._step(message)
        except (OSError, ValueError, LookupError, MemoryError) as error:
            self.cancel()
            full = isinstance(error, OSError) and error.errno == errno.ENOSPC
            reason = workspace.readable(str(error))[:500]
            self._links.send(encode({"type": "receipt", "error": reason, "diskFull": full}))
            return
        if reply is None:
            self._links.send(encode({"type": "receipt"}))
        else:
            self._links.send_bytes(reply)

    def cancel(self) -> None:
        for each in (self._sink, self._source):
            if each:
                with suppress(OSError):
                    each.close()
        self._sink = self._source = None

    def _step(self, message: Message) -> bytes | None:
        if message["type"] == "transfer":
            self.cancel()
            self._begin(message)
        elif message["type"] == "pull" and self._source:
            return next(self._source, b"")
        elif message["type"] == "chunk" and self._sink:
            with suppress(StopIteration):
                self._sink.send(message["bytes"])
        else:
            raise ValueError("no transfer is underway")
        return None

    def _begin(self, request: Message) -> None:
        what = request["what"]
        # The rarer ones are imported on demand, to keep them out of every start.
        if what == "input":
            self._sink = _write_input(request["name"])
        elif what == "output":
            self._source = _in_chunks(_read_output(self._outputs.offered[request["index"]][0]))
        elif what == "settle":
            self._outputs.settle(request["taken"])
        elif what == "unpack":
            from .archive import unpack

            self._sink = unpack()
        elif what == "pack":
            from .archive import pack

            self._before_packing()
            self._source = _in_chunks(pack())
        elif what == "inventory":
            from .inventory import take_inventory

            self._source = _in_chunks(iter([encode(take_inventory())]))
        elif what == "skills":
            from .skills import Skills

            wanted = {each["name"]: each["version"] for each in request["skills"]}
            self._source = _in_chunks(iter([encode({"missing": Skills(self._skill_versions).keep_only(wanted)})]))
        elif what == "skill":
            from .skills import Skills

            self._sink = Skills(self._skill_versions).receive(request["name"], request["version"])
        if self._sink:
            next(self._sink)


def _write_input(name: str) -> Sink:
    if "/" in name:
        raise ValueError("a file's name cannot have a slash")
    with workspace.own_folder(workspace.INPUT_DIR) as folder, workspace.replacing(name, folder) as file:
        while chunk := (yield):
            file.write(chunk)


def _read_output(name: str) -> Iterator[bytes]:
    with (
        workspace.own_folder(workspace.OUTPUT_DIR) as folder,
        open(workspace.open_regular(name, folder), "rb", buffering=0) as file,
    ):
        yield from iter(lambda: file.read(CHUNK_BYTES), b"")


def _in_chunks(pieces: Iterator[bytes]) -> Generator[bytes, None, None]:
    chunk = bytearray()
    for piece in pieces:
        chunk += piece
        while len(chunk) >= CHUNK_BYTES:
            yield bytes(chunk[:CHUNK_BYTES])
            del chunk[:CHUNK_BYTES]
    if chunk:
        yield bytes(chunk)
