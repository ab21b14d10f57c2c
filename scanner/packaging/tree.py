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


def content_hashes(tree: Tree) -> dict[str, str]:
    return {path: sha256(file.data).hexdigest() for path, file in tree.items()}


def digest(tree: Tree, hashes: Mapping[str, str] | None = None) -> str:
    """A release's identity: SHA-256 over its paths, modes and contents. `hashes` saves hashing the contents again."""
    hashes = hashes or content_hashes(tree)
    total = sha256()
    for path in sorted(tree):
        file = tree[path]
        mode = "l" if file.is_link else "x" if file.executable else "-"
        # NUL ends each record because no path can hold one.
        total.update(f"{mode} {hashes[path]} {path}\0".encode(errors="surrogateescape"))
    return total.hexdigest()
