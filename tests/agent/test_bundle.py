import json

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from hypothesis import given, settings
from hypothesis import strategies as st

from agent.protocol.bundle import Assignment, Bundle, BundleError, public_key, rotate, sign, verify
from tests.agent.stand_in import bundle, split

FIRST, SECOND, THIRD, STRANGER = (Ed25519PrivateKey.from_private_bytes(bytes([n]) * 32) for n in range(4))
MANIFEST, _ = split(bundle())
SIGNED = sign(MANIFEST, FIRST)


def test_a_bundle_round_trips_and_signs_to_the_same_bytes():
    assert verify(SIGNED, public_key(FIRST)) == (MANIFEST, public_key(FIRST))
    assert sign(MANIFEST, FIRST) == SIGNED


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.integers(0, len(SIGNED) - 1), st.binary(max_size=3))
def test_no_edit_of_the_bytes_yields_another_bundle(position, replacement):
    try:
        opened, _ = verify(SIGNED[:position] + replacement + SIGNED[position + 1 :], public_key(FIRST))
    except BundleError:
        return
    assert opened == MANIFEST


@pytest.mark.parametrize(
    "junk", [b"", b"null", b"[]", b"<html>", b'{"format":2}', b"[" * 100_000, b"\xff\xfe"], ids=len
)
def test_junk_is_refused(junk):
    with pytest.raises(BundleError, match="malformed"):
        verify(junk, public_key(FIRST))


@pytest.mark.parametrize(("format", "older"), [(1, "server"), (3, "agent")])
def test_another_format_says_what_to_upgrade(format, older):
    with pytest.raises(BundleError, match=f"Upgrade the {older}"):
        verify(json.dumps(json.loads(SIGNED) | {"format": format}).encode(), public_key(FIRST))


def test_trust_follows_rotations_forwards_only():
    rotations = [rotate(FIRST, SECOND), rotate(SECOND, THIRD)]
    for pinned in (FIRST, SECOND, THIRD):
        assert verify(sign(MANIFEST, THIRD, rotations), public_key(pinned))[1] == public_key(THIRD)
    with pytest.raises(BundleError, match="does not trust"):
        verify(sign(MANIFEST, SECOND, rotations[:1]), public_key(THIRD))


def test_a_rotation_must_be_signed_by_the_pinned_key():
    forged = rotate(STRANGER, SECOND)
    claimed = type(forged)(public_key(FIRST), forged.new_key, forged.signature)
    for rotation in (forged, claimed):
        with pytest.raises(BundleError, match="signature"):
            verify(sign(MANIFEST, SECOND, [rotation]), public_key(FIRST))


def test_an_assignment_does_not_pass_as_a_bundle():
    with pytest.raises(BundleError, match="bad signature"):
        verify(sign(Assignment("1", "staff", "n"), FIRST), public_key(FIRST))


@pytest.mark.parametrize("path", ["../x", "/etc/x", "a/../../x", "a//b", "C:/x", "a\\..\\b", "a/.", "", "a\0", "a. "])
@pytest.mark.parametrize("field", ["files", "binaries"])
def test_a_path_cannot_leave_the_install_folder(field, path):
    with pytest.raises(BundleError, match="plain relative path"):
        Bundle("staff", 1, {}, **{field: {path: ""}})
