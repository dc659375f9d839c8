"""Where a container's files live, and the two folders through which they come and go."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO

ROOTS = ("/workspace", "/tmp")
INPUT_DIR = "/workspace/inputs"
OUTPUT_DIR = "/workspace/outputs"
SKILLS_DIR = "/skills"


@contextmanager
def own_folder(path: str) -> Iterator[int]:
    """A descriptor of the folder, made anew if the code removed it or left a link or a file in its place."""
    try:
        mode = os.lstat(path).st_mode
    except FileNotFoundError:
        mode = 0
    if not stat.S_ISDIR(mode):
        if mode:
            os.unlink(path)
        os.mkdir(path)
    elif mode & 0o700 != 0o700:
        os.chmod(path, 0o755)
    fd = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        yield fd
    finally:
        os.close(fd)


def is_full() -> bool:
    return any(usage.f_blocks > 0 and usage.f_bavail == 0 for usage in map(os.statvfs, ROOTS))


def readable(text: str) -> str:
    """A file's name may be any bytes, and the link carries only well-formed text."""
    return os.fsencode(text).decode(errors="replace")


def open_regular(path: str, dir_fd: int | None = None) -> int:
    """Opens a file for reading. Never follows a link at the path's end, and never waits on a pipe."""
    fd = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=dir_fd)
    if not stat.S_ISREG(os.fstat(fd).st_mode):
        os.close(fd)
        raise OSError(f"{path} is not a regular file")
    return fd


@contextmanager
def replacing(name: str, dir_fd: int, mode: int = 0o644) -> Iterator[IO[bytes]]:
    """The file appears whole or not at all, and whatever had its name stays until then."""
    partial = f".partial-{os.urandom(8).hex()}"
    fd = os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=dir_fd)
    try:
        with open(fd, "wb") as file:
            os.fchmod(fd, mode)
            yield file
        os.rename(partial, name, src_dir_fd=dir_fd, dst_dir_fd=dir_fd)
    except BaseException:
        with suppress(OSError):
            os.unlink(partial, dir_fd=dir_fd)
        raise
