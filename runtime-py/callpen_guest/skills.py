"""The folder /skills. The host holds each skill as a zip, so nothing here is archived with the workspace."""

import os
import shutil
import zipfile
from collections.abc import Generator
from contextlib import suppress

from .workspace import SKILLS_DIR


class Skills:
    """`versions` holds what is there, by name. The guest keeps it, so a host that takes over sends nothing twice."""

    def __init__(self, versions: dict[str, str], root: str = SKILLS_DIR) -> None:
        self._root = root
        self._versions = versions

    def keep_only(self, wanted: dict[str, str]) -> list[str]:
        """Takes versions by name, and removes every other skill. Returns the names that the host has yet to send."""
        for name, version in list(self._versions.items()):
            if wanted.get(name) != version or not os.path.isfile(os.path.join(self._root, name, "SKILL.md")):
                self._remove(name)
        return [name for name in wanted if name not in self._versions]

    def receive(self, name: str, version: str) -> Generator[None, bytes, None]:
        """Is sent a zip's chunks, and then b"". The skill appears whole or not at all."""
        with open(os.memfd_create("skill"), "w+b") as packed:
            while chunk := (yield):
                packed.write(chunk)
            self._remove(name)
            try:
                with zipfile.ZipFile(packed) as archive:
                    _extract(archive, self._root, name)
            except Exception as error:  # A damaged zip raises several kinds, and none may end the supervisor.
                self._remove(name)
                if isinstance(error, (OSError, MemoryError)):
                    raise
                raise ValueError("its stored files are damaged") from error
        self._versions[name] = version

    def _remove(self, name: str) -> None:
        """Frees the name first, since code may have left something there that cannot be deleted."""
        self._versions.pop(name, None)
        path, aside = os.path.join(self._root, name), os.path.join(self._root, f".removed-{os.urandom(8).hex()}")
        if not os.path.lexists(path):
            return
        with suppress(OSError):
            if not os.path.islink(path):
                os.chmod(path, 0o700)  # Some file systems move no folder that is read-only.
        os.rename(path, aside)
        with suppress(OSError, RecursionError):
            if os.path.islink(aside) or not os.path.isdir(aside):
                os.unlink(aside)
            else:
                _set_folder_modes(aside, 0o700)
                shutil.rmtree(aside)


def _extract(archive: zipfile.ZipFile, root: str, name: str) -> None:
    """Every entry is in the folder `name`. It is left read-only, since a change would not outlast the sandbox."""
    for entry in archive.infolist():
        is_program = entry.external_attr >> 16 & 0o100
        os.chmod(archive.extract(entry, root), 0o555 if is_program else 0o444)
    _set_folder_modes(os.path.join(root, name), 0o555)


def _set_folder_modes(top: str, mode: int) -> None:
    for folder, _, _ in os.walk(top):
        os.chmod(folder, mode)
