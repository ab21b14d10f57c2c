"""A plugin's own tests. They are full of sample keys, hosts and attacks, which matter only if the plugin runs them."""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase

from scanner.markers import Markers
from scanner.survey import Survey

FOLDERS = {"test", "tests", "__tests__", "testdata"}
NAME = r"test_.*|conftest\.py|.*[._]test\.\w+|.*\.spec\.\w+"
# `test_a`, `tests/run.sh`, `join("tests", "run.sh")` and `from tests import run`.
MENTION = rb"""test(?:_[\w-]+|(?:s|s__|data)?(?:[/.\\]|["'] ?[,/] ?["']| import )[\w./-]+)"""
WORD_ENDS = (b"_", b".", b"/", b"\\", b'"', b"'", b" import")
MENTION_STARTS = Markers(b"testdata", *(word + end for word in (b"test", b"tests") for end in WORD_ENDS))
RUNS_PATH = rb"""(?:\b(?:[Rr]un|[Ee]xecute|source|(?:ba|z)?sh|python3?|node|bun|tsx|ruby|perl) [`"']?|\./)[^\s`]*\Z"""
NAME_BYTES = bytes(byte for byte in range(128) if chr(byte).isalnum()) + b"_.-"
WORD = rb"[\w-]+"
GLOBS_TRIED = 100


def candidates(survey: Survey) -> set[str]:
    """The files that are named or placed like tests, and are not a part of the plugin such as a skill."""
    paths = (path for path in survey.files if "test" in path or ".spec." in path)
    return {path for path in paths if _is_test(path)} - survey.described - survey.module_files


def _is_test(path: str) -> bool:
    *folders, name = path.split("/")
    if folders[:1] in (["bin"], ["workflows"]):
        return False
    if folders[:1] == ["skills"]:
        folders = folders[2:]  # a skill may be called `test`
    return not FOLDERS.isdisjoint(folders) or re.fullmatch(NAME, name) is not None


def named(survey: Survey, tests: set[str], sources: set[str], first_command: int) -> set[str]:
    """Those of `tests` that the files in `sources` name, or the commands from the given one on."""
    by_stem: dict[bytes, list[str]] = {}
    for path in tests:
        by_stem.setdefault(path.rpartition("/")[2].partition(".")[0].encode(errors="replace"), []).append(path)
    words = {
        word
        for command, (file, _) in survey.commands[first_command:]
        for word in (*command.used_words, *command.reads)
        if "test" in word or ".spec." in word or _is_test(file)  # a test finds its neighbours without their folder
    }
    found = {path for word in words for stem in _stems(word.encode(errors="replace")) for path in by_stem.get(stem, ())}
    # The shell expands `tests/*.sh`, and the module's `*` is a part that it computes.
    for glob in sorted(word for word in words if "*" in word and "/" in word and " " not in word)[:GLOBS_TRIED]:
        found.update(path for path in tests if fnmatchcase(path, "*" + "/".join(glob[-200:].split("/")[-2:])))
    for source in sorted(sources & survey.texts.keys()):
        found.update(path for stem in _named_in(survey, source, by_stem) for path in by_stem.pop(stem))
    return found


def _stems(text: bytes) -> list[bytes]:
    return re.findall(WORD, text)


def _named_in(survey: Survey, source: str, stems: dict[bytes, list[str]]) -> Iterator[bytes]:
    """The stems of the tests that a file's code names, or that its instructions give to an interpreter."""
    data = survey.texts[source]
    for match in MENTION_STARTS.matches(MENTION, data):
        before = data[max(0, match.start() - 150) : match.start()]
        lead = before[len(before.rstrip(NAME_BYTES)) :]
        if not (present := [stem for stem in _stems(lead + match[0]) if stem in stems]):
            continue
        if source in survey.instruction_files:
            is_run = re.search(RUNS_PATH, before) is not None
        else:
            is_run = not survey.is_inert(source, match.start()) and not survey.is_prose(source, match.start())
        yield from (stem for stem in present if is_run and stem in stems)
