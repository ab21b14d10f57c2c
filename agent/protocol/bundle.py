"""What the server signs and a host verifies: bundles' manifests, group assignments and key rotations.

A signed document is JSON: `format`, `payload` (JSON text), `key`, `signature` and `rotations`. Ed25519 is
deterministic, so every server node makes the same bytes from the same bundle.
"""

import base64
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from agent.errors import AgentError

FORMAT = 2
MAX_ANSWER_BYTES = 32 * 1024 * 1024  # of one response; a bundle may take many

# A bundle is the same on every system. The agent replaces these in the settings and in `.json` files.
INSTALL_DIR = "${MODGATE_INSTALL_DIR}"
SPOOL_DIR = "${MODGATE_SPOOL_DIR}"

# Never `.` or `..`, and nothing that Windows reads as a separator, a drive or another name.
_PATH_PART = re.compile(r'[^\x00-\x1f\\:*?"<>|]*[^\x00-\x1f\\:*?"<>|. ]')


class BundleError(AgentError):
    """A signed document that must not be used."""


@dataclass(frozen=True)
class Bundle:
    """One host group's policy, assembled from its parts. `files` maps paths under INSTALL_DIR to text."""

    group: str
    serial: int
    settings: dict[str, Any]
    files: dict[str, str] = field(default_factory=dict)
    # Release digest -> plugin name, for every standing revocation. Hosts show these to a restored server.
    revoked: dict[str, str] = field(default_factory=dict)
    # Path -> base64, for files that are written byte for byte.
    binaries: dict[str, str] = field(default_factory=dict)
    executables: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        for path in (*self.files, *self.binaries):
            if not all(_PATH_PART.fullmatch(part) for part in path.split("/")):
                raise BundleError(f"The bundle's file path {path!r} is not a plain relative path.")


@dataclass(frozen=True)
class Manifest:
    """The signed half of a bundle. It names its parts by their hashes, so the signature covers them too."""

    group: str
    serial: int
    parts: dict[str, str]  # name -> hash
    # Laid over the parts' settings. The guard's epoch is here, so that a new one changes no part.
    settings: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not isinstance(self.group, str) or type(self.serial) is not int or self.serial < 1:
            raise BundleError("A bundle needs a group id as text and a positive serial.")


@dataclass(frozen=True)
class Assignment:
    """The server's word on which group a host is in. The host chose `nonce`, so it cannot be replayed."""

    host: str
    group: str
    nonce: str


@dataclass(frozen=True)
class Rotation:
    """A retired key's endorsement of its successor."""

    old_key: str
    new_key: str
    signature: str


def public_key(key: Ed25519PrivateKey) -> str:
    """The form in which hosts pin a key."""
    return base64.b64encode(key.public_key().public_bytes_raw()).decode()


def rotate(old: Ed25519PrivateKey, new: Ed25519PrivateKey) -> Rotation:
    return Rotation(public_key(old), public_key(new), _signature(old, "rotation", public_key(new)))


def sign(document: Manifest | Assignment, key: Ed25519PrivateKey, rotations: Sequence[Rotation] = ()) -> bytes:
    """Sign with the current key. `rotations` is every rotation so far, oldest first."""
    payload = json.dumps(vars(document), sort_keys=True, separators=(",", ":"), allow_nan=False)
    envelope = {
        "format": FORMAT,
        "payload": payload,
        "key": public_key(key),
        "signature": _signature(key, "bundle" if isinstance(document, Manifest) else "assignment", payload),
        "rotations": [vars(rotation) for rotation in rotations],
    }
    return json.dumps(envelope, separators=(",", ":")).encode()


def verify(signed: bytes, pinned_key: str) -> tuple[Manifest, str]:
    """Returns the manifest, and the key to pin from now on. The caller checks the group and the serial."""
    payload, key = _open(signed, "bundle", pinned_key)
    # A later server may add fields that this agent can do without.
    return Manifest(**{item.name: payload[item.name] for item in fields(Manifest) if item.name in payload}), key


def verify_assignment(signed: bytes, pinned_key: str) -> Assignment:
    payload, _ = _open(signed, "assignment", pinned_key)
    return Assignment(payload["host"], payload["group"], payload["nonce"])


def _open(signed: bytes, kind: str, pinned_key: str) -> tuple[dict[str, Any], str]:
    try:
        envelope = json.loads(signed)
        if envelope["format"] != FORMAT:
            older = "server" if envelope["format"] < FORMAT else "agent"
            raise BundleError(f"The {kind} is not in format {FORMAT}, the one this agent reads. Upgrade the {older}.")
        key = _follow(pinned_key, [Rotation(**rotation) for rotation in envelope["rotations"]])
        if envelope["key"] != key:
            raise BundleError(f"The {kind}'s signature is by a key that this host does not trust.")
        _check(key, envelope["signature"], kind, envelope["payload"])
        return json.loads(envelope["payload"]), key
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise BundleError(f"The {kind} is malformed, so its signature cannot be checked.") from error


def _follow(key: str, rotations: Sequence[Rotation]) -> str:
    """Trust moves only forwards, so a host that has seen the new key refuses the retired one."""
    for rotation in rotations:
        if rotation.old_key == key:
            _check(key, rotation.signature, "rotation", rotation.new_key)
            key = rotation.new_key
    return key


def _message(kind: str, text: str) -> bytes:
    # The prefix keeps a signature over one kind of document from passing as another.
    return f"modgate {kind} {FORMAT}\n{text}".encode()


def _signature(key: Ed25519PrivateKey, kind: str, text: str) -> str:
    return base64.b64encode(key.sign(_message(kind, text))).decode()


def _check(key: str, signature: str, kind: str, text: str) -> None:
    verifier = Ed25519PublicKey.from_public_bytes(base64.b64decode(key))
    try:
        verifier.verify(base64.b64decode(signature, validate=True), _message(kind, text))
    except InvalidSignature:
        raise BundleError(f"The {kind} has a bad signature: it was changed after the server signed it.") from None
