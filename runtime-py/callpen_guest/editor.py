"""The text editor's three commands. They work on bytes, so whatever an edit does not touch stays as it was."""

import codecs
import errno
import os
import re
import stat
from collections.abc import Iterator
from typing import IO

from . import workspace
from .messages import Message

_CONTEXT_LINES = 3
_SNIFF_BYTES = 8192
_BLOCK_BYTES = 1 << 20
# Comparing lines takes quadratic time, so a larger edit is shown as wholly removed and added.
_MAX_LINE_PAIRS = 250_000
_CUT = " [cut: the line is longer than limits.outputChars allows]"


class Refusal(Exception):
    def __init__(self, message: str, code: str = "invalid_tool_input") -> None:
        super().__init__(message)
        self.code = code


def edit(request: Message, output_chars: int, roots: tuple[str, ...] = workspace.ROOTS) -> Message:
    try:
        path = _resolve(request["path"], roots, request["command"] == "view")
        if request["command"] == "view":
            return _view(path, request.get("view_range") or (1, -1), output_chars)
        if request["command"] == "create":
            return {"kind": "create", "is_file_update": _write(path, request["file_text"].encode())}
        return _replace(path, request["old_str"], request["new_str"], output_chars)
    except Refusal as refusal:
        return _error(refusal.code, str(refusal))
    except FileNotFoundError:
        return _error("file_not_found", f"There is no file {request['path']}.")
    except MemoryError:
        return _error("unavailable", "Out of memory (limits.memoryMb). Nothing was changed.")
    except OSError as error:
        if error.errno == errno.ENOSPC:
            return _error("unavailable", "The disk is full (limits.diskMb). Nothing was changed.")
        return _error("invalid_tool_input", f"{request['path']}: {error.strerror}." if error.strerror else f"{error}.")


def _error(code: str, message: str) -> Message:
    return {"kind": "error", "error_code": code, "error_message": workspace.readable(message)[:1000]}


def _resolve(given: str, roots: tuple[str, ...], only_reads: bool) -> str:
    expanded = re.sub(r"^(?:\$(\w+)|\$\{(\w+)\})", lambda found: os.environ.get(found[1] or found[2], found[0]), given)
    path = os.path.realpath(os.path.join(roots[0], os.path.expanduser(expanded)))
    if f"{path}/".startswith(f"{workspace.SKILLS_DIR}/"):
        if not only_reads:
            raise Refusal(f"{given} is in {workspace.SKILLS_DIR}, which is read-only. Change a copy in {roots[0]}.")
    elif not any(f"{path}/".startswith(f"{root}/") for root in roots):
        raise Refusal(f"{given} leads outside the workspace. The editor works only in {' and '.join(roots)}.")
    if os.path.isdir(path):
        raise Refusal(f"{given} is a folder, not a file.")
    return path


def _open_text(path: str) -> IO[bytes]:
    file = open(workspace.open_regular(path), "rb")  # noqa: SIM115
    if b"\0" in file.read(_SNIFF_BYTES):
        file.close()
        raise Refusal(f"{path} is binary or UTF-16, not UTF-8 text. Read it with code instead.")
    file.seek(0)
    return file


def _view(path: str, view_range: tuple[int, int], room: int) -> Message:
    first, last = view_range
    with _open_text(path) as file:
        total, final_byte = 0, b"\n"
        while block := file.read(_BLOCK_BYTES):
            total, final_byte = total + block.count(b"\n"), block[-1:]
        total += final_byte != b"\n"
        if first > max(total, 1):
            raise Refusal(f"view_range starts at line {first}, but the file has {total} lines.")
        file.seek(0)
        if file.read(3) != codecs.BOM_UTF8:
            file.seek(0)
        for _ in range(first - 1):
            while (piece := file.readline(_BLOCK_BYTES)) and not piece.endswith(b"\n"):
                pass
        lines: list[str] = []
        # A character is at most four bytes, so a line that this cuts is over the limit anyway.
        while first + len(lines) - 1 != last and (line := file.readline(4 * room + 4).decode(errors="replace")):
            if len(line) > room:
                lines += [] if lines else [line[:room] + _CUT]
                break
            lines.append(line)
            room -= len(line)
    counts = {"num_lines": len(lines), "start_line": first, "total_lines": total}
    return {"kind": "view", "content": "".join(lines), **counts}


def _write(path: str, data: bytes) -> bool:
    """Writes the file, and returns whether it was there before."""
    exists = os.path.lexists(path)
    mode = os.lstat(path).st_mode if exists else stat.S_IFREG | 0o644
    if not stat.S_ISREG(mode):
        raise Refusal(f"{path} is not a regular file.")
    parent, name = os.path.split(path)
    os.makedirs(parent, exist_ok=True)
    folder = os.open(parent, os.O_RDONLY | os.O_DIRECTORY)
    try:
        with workspace.replacing(name, folder, stat.S_IMODE(mode)) as file:
            file.write(data)
    finally:
        os.close(folder)
    return exists


def _replace(path: str, old: str, new: str, room: int) -> Message:
    with _open_text(path) as file:
        before = file.read()
    start, end = _find_once(before, old)
    # The line end that the file has where the edit begins, or just before.
    newline_at = before.find(b"\n", start)
    newline_at = before.rfind(b"\n") if newline_at < 0 else newline_at
    newline = b"\r\n" if newline_at > 0 and before[newline_at - 1] == ord("\r") else b"\n"
    replacement = newline.join(_split_lines(new)) if newline_at >= 0 else new.encode()
    after = before[:start] + replacement + before[end:]
    hunk = _hunk(before, after, start, len(before) - end, room)
    _write(path, after)
    return {"kind": "str_replace", **hunk}


def _split_lines(text: str) -> list[bytes]:
    return re.split(rb"\r?\n", text.encode())


def _find_once(data: bytes, wanted: str) -> tuple[int, int]:
    """Models write \\n whatever the file has, so either line end matches."""
    pattern = re.compile(rb"(?:\r\n|(?<!\r)\n)".join(map(re.escape, _split_lines(wanted))))
    found = pattern.search(data)
    if not found:
        raise Refusal("old_str is not in the file. Nothing was changed.")
    if again := pattern.search(data, found.start() + 1):
        first, second = (data.count(b"\n", 0, each.start()) + 1 for each in (found, again))
        raise Refusal(
            f"old_str is in the file more than once (lines {first} and {second}). Nothing was changed. "
            "Include more of the text around it."
        )
    return found.span()


def _hunk(before: bytes, after: bytes, same_head: int, same_tail: int, room: int) -> Message:
    """One unified-diff hunk. The two versions differ only between their first and last so many bytes."""
    begin, end = same_head, len(before) - same_tail
    for _ in range(_CONTEXT_LINES + 1):
        begin = max(before.rfind(b"\n", 0, begin), 0)
        end = before.find(b"\n", end) + 1 or len(before)
    begin += 1 if begin else 0
    old, new = (_lines(data[begin : len(data) - (len(before) - end)]) for data in (before, after))
    head = _count_equal(old, new)
    tail = _count_equal(old[head:][::-1], new[head:][::-1])
    skip_head, skip_tail = max(head - _CONTEXT_LINES, 0), max(tail - _CONTEXT_LINES, 0)
    marked = [
        *((" ", line) for line in old[skip_head:head]),
        *_mark_changes(old[head : len(old) - tail], new[head : len(new) - tail]),
        *((" ", line) for line in old[len(old) - tail : len(old) - skip_tail]),
    ]
    lines = []
    for mark, line in marked:
        if room > 0:
            text = line.decode("utf-8-sig", "replace").rstrip("\r\n")
            lines.append(mark + (text if len(text) <= room else text[:room] + _CUT))
            room -= len(text) + 1
    start = before.count(b"\n", 0, begin) + skip_head + 1
    old_lines, new_lines = (len(each) - skip_head - skip_tail for each in (old, new))
    return {"lines": lines, "old_start": start, "old_lines": old_lines, "new_start": start, "new_lines": new_lines}


def _mark_changes(old: list[bytes], new: list[bytes]) -> Iterator[tuple[str, bytes]]:
    from difflib import SequenceMatcher  # On demand, since it would slow a sandbox's start.

    matches = SequenceMatcher(None, old, new).get_matching_blocks() if len(old) * len(new) <= _MAX_LINE_PAIRS else []
    old_done = new_done = 0
    for old_at, new_at, count in [*matches, (len(old), len(new), 0)]:
        yield from (("-", line) for line in old[old_done:old_at])
        yield from (("+", line) for line in new[new_done:new_at])
        yield from ((" ", line) for line in old[old_at : old_at + count])
        old_done, new_done = old_at + count, new_at + count


def _lines(data: bytes) -> list[bytes]:
    return re.findall(rb"[^\n]*\n|[^\n]+", data)


def _count_equal(one: list[bytes], other: list[bytes]) -> int:
    pairs = zip(one, other, strict=False)
    return next((at for at, (left, right) in enumerate(pairs) if left != right), min(len(one), len(other)))
