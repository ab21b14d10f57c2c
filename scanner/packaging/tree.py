"""A set of files held in memory, and the digest that identifies one."""

from collections.abc import Mapping
from hashlib import sha256
from typing import NamedTuple


class File(NamedTuple):
    data: bytes
    executable: bool = False
    is_link: bool = False  # then `data` is the link's target, as git stores it


# Keys are relative POSIX paths. Readers of large repositories may load values lazily.
Tree = Mapping[str, File]


def digest(tree: Tree) -> str:
    """A release's identity: SHA-256 over its paths, modes and contents."""
    total = sha256()
    for path in sorted(tree):
        file = tree[path]
        mode = "l" if file.is_link else "x" if file.executable else "-"
        # NUL ends each record because no path can hold one.
        total.update(f"{mode} {sha256(file.data).hexdigest()} {path}\0".encode(errors="surrogateescape"))
    return total.hexdigest()
