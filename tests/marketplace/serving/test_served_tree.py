import json
import os
import subprocess
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from marketplace.releases.git_objects import SingleCommit
from marketplace.releases.served_tree import served_manifest, served_tree, served_version
from marketplace.serving import packs, protocol
from scanner.packaging.entries import MANIFEST
from scanner.packaging.tree import File
from tests.marketplace.repos import GIT_ENV, Repo, make_release
from tests.marketplace.reviewing import release

names = st.sampled_from(["a", "a.b", "a-b", "a0", "é", "b c", "Z"])
trees = st.dictionaries(
    st.lists(names, min_size=1, max_size=3).map("/".join),
    st.builds(File, st.binary(max_size=20) | st.just(b"large" * 9000), st.booleans(), st.just(False)),
    min_size=1,
).map(lambda files: {path: files[path] for path in files if not any(f"{path}/" in other for other in files)})


@settings(max_examples=20, derandomize=True, deadline=None)
@given(files=trees)
def test_git_accepts_the_pack_and_finds_the_tree_that_it_would_have_made(files, tmp_path_factory):
    objects, repo = SingleCommit(files), Repo(tmp_path_factory.mktemp("git") / "repo", files)
    command = ["git", "index-pack", "--stdin", "--strict"]
    subprocess.run(command, input=objects.pack(), cwd=repo.path, env=GIT_ENV, check=True, capture_output=True)
    assert repo.git("rev-parse", f"{objects.commit}^{{tree}}") == repo.git("rev-parse", "HEAD^{tree}")


def test_commit_ids_never_change_since_hosts_and_stored_approvals_hold_them():
    assert SingleCommit({"b/c": File(b"1", True), "a": File(b"2")}).commit == "17bb35f969d6ec62c28e9258c6d8845277adf21f"


@settings(max_examples=300, derandomize=True, deadline=None)
@given(
    st.sampled_from([0, 2]),
    st.lists(
        st.binary(max_size=8)
        | st.sampled_from([b"0000", b"0001", b"0003", b"-001"])
        | st.sampled_from([b"want ", b"want b", b"have a", b"done", b"command=fetch", b"deepen"]).map(protocol.packet)
    ).map(b"".join),
)
def test_no_request_gets_a_pack_without_naming_the_commit(version, body):
    try:
        assert not protocol.answer("a" * 40, version, body).with_pack
    except protocol.ProtocolError as error:
        assert str(error)


@pytest.mark.parametrize(
    ("version", "prefix"), [("1.2.0", "1.2.0+"), ("1.2.0+b7", "1.2.0+b7."), ("", "0.0.0+"), ("../a b", "a-b+")]
)
def test_the_served_version_is_unique_to_the_bytes_and_safe_as_a_folder_name(db, version, prefix):
    notes = release(version=version)
    assert served_version(notes) == prefix + notes.digest[:12]


def test_the_served_manifest_differs_only_in_version_and_the_marketplace_of_dependencies(db):
    needs = ["a@upstream", {"name": "b", "version": "^1", "marketplace": "upstream"}]
    manifest = {"name": "notes", "version": "1.0.0", "keywords": ["é"], "dependencies": needs}
    notes = release(files={MANIFEST: "\ufeff" + json.dumps(manifest, indent=1).replace("\n", "\r\n")})
    changes = {"version": served_version(notes), "dependencies": ["a", {"name": "b", "version": "^1"}]}
    assert json.loads(served_manifest(notes)) == manifest | changes


def test_links_attributes_and_what_the_guard_skips_are_not_served(db):
    dropped = dict.fromkeys(["sub/.GitAttributes", "sub/__pycache__/a.pyc", ".in_use/x.js", ".gitattributes"], "x")
    notes = make_release("notes", {"SKILL.md": "Hello.", "out": File(b"/etc", is_link=True), **dropped})
    tree = served_tree(notes, served_manifest(notes))
    assert set(tree) == {"SKILL.md", MANIFEST, ".gitattributes"}
    assert json.loads(tree[MANIFEST].data)["name"] == "notes"


def test_the_pack_cache_keeps_the_most_recently_used_within_its_bound(settings, monkeypatch):
    monkeypatch.setattr(packs, "MAX_CACHE_BYTES", 25)
    folder, built = Path(settings.CACHE_DIR, "packs"), []

    def read(name, size=10):
        with packs.open_pack(name, lambda: built.append(name) or bytes(size)) as pack:
            assert len(pack.read()) == size

    for written_at, name in enumerate("ab"):
        read(name)
        os.utime(folder / name, (written_at, written_at))
    read("a"), read("c"), read("huge", 30)
    assert (built, sorted(path.name for path in folder.iterdir())) == (["a", "b", "c", "huge"], ["a", "c"])


def test_a_pack_is_served_when_the_cache_cannot_be_written(settings):
    Path(settings.CACHE_DIR, "packs").write_text("A file in the folder's place.")
    assert packs.open_pack("a", lambda: b"pack").read() == b"pack"
