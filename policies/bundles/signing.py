"""The keys that sign bundles.

The key folder alone says which key is current, so restoring the database never brings back a retired one.
"""

from collections.abc import Callable
from functools import partial
from itertools import count, pairwise, takewhile

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from django.conf import settings

from agent.protocol import bundle
from governance.keys import key


def _name(generation: int) -> str:
    return f"bundle-signing-{generation}"


def _keys() -> list[Ed25519PrivateKey]:
    """Every key so far, oldest first."""
    later = takewhile(lambda generation: (settings.KEYS_DIR / f"{_name(generation)}.key").exists(), count(2))
    return [Ed25519PrivateKey.from_private_bytes(key(_name(generation))) for generation in (1, *later)]


def public_key() -> str:
    return bundle.public_key(_keys()[-1])


def signer() -> Callable[[bundle.Manifest | bundle.Assignment], bytes]:
    """Reads the keys once, for signing many documents."""
    keys = _keys()
    return partial(bundle.sign, key=keys[-1], rotations=[bundle.rotate(old, new) for old, new in pairwise(keys)])


def add_key() -> None:
    key(_name(len(_keys()) + 1))
