"""A tree of files as a git repository with one commit. The same files give the same commit id on any machine."""

import struct
import zlib
from collections import defaultdict
from hashlib import sha1

from scanner.packaging.tree import Tree

PACK_TYPES = {b"commit": 1, b"tree": 2, b"blob": 3}
# A fixed author and time (2020-01-01) keep the id a function of the files alone.
SIGNATURE = b"Modgate <modgate@modgate.invalid> 1577836800 +0000"


class SingleCommit:
    def __init__(self, files: Tree) -> None:
        self._objects: dict[bytes, tuple[bytes, bytes]] = {}
        root = self._add_trees(files).hex().encode()
        body = b"tree %s\nauthor %s\ncommitter %s\n\nApproved in Modgate\n" % (root, SIGNATURE, SIGNATURE)
        self.commit = self._add(b"commit", body).hex()

    def pack(self) -> bytes:
        """Every object, in the format of gitformat-pack(5)."""
        parts = [struct.pack(">4sII", b"PACK", 2, len(self._objects))]
        for kind, body in reversed(self._objects.values()):
            parts += [_entry_header(kind, len(body)), zlib.compress(body)]
        pack = b"".join(parts)
        return pack + sha1(pack, usedforsecurity=False).digest()

    def _add(self, kind: bytes, body: bytes) -> bytes:
        object_id = sha1(b"%s %d\0%s" % (kind, len(body), body), usedforsecurity=False).digest()
        self._objects[object_id] = kind, body
        return object_id

    def _add_trees(self, files: Tree) -> bytes:
        # Each folder's entries, under the key that git sorts by: a folder's name counts as ending in a slash.
        folders: defaultdict[bytes, dict[bytes, bytes]] = defaultdict(dict)
        for path in sorted(files):
            folder, _, name = path.encode().rpartition(b"/")
            mode = b"100755" if files[path].executable else b"100644"
            folders[folder][name] = b"%s %s\0%s" % (mode, name, self._add(b"blob", files[path].data))
            while folder:
                folder = folder.rpartition(b"/")[0]
                folders.setdefault(folder, {})
        for folder in sorted(filter(None, folders), key=len, reverse=True):
            parent, _, name = folder.rpartition(b"/")
            folders[parent][name + b"/"] = b"40000 %s\0%s" % (name, self._add_tree(folders[folder]))
        return self._add_tree(folders[b""])

    def _add_tree(self, entries: dict[bytes, bytes]) -> bytes:
        return self._add(b"tree", b"".join(entries[key] for key in sorted(entries)))


def _entry_header(kind: bytes, size: int) -> bytes:
    header = bytearray([PACK_TYPES[kind] << 4 | size & 0x0F])
    size >>= 4
    while size:
        header[-1] |= 0x80
        header.append(size & 0x7F)
        size >>= 7
    return bytes(header)
