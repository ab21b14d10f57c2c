import json
from pathlib import Path

import pytest

from scanner.cli import main
from scanner.module import catalogue
from scanner.report import Status
from tests.scanner.modules import analysed, found, in_hook
from tests.scanner.plugins import link, tree, write

# The expectations are the output of the client's own validator.
CASES = [json.loads(line) for line in (Path(__file__).parent / "cases/footprints.jsonl").read_bytes().splitlines()]
# A reserved name is a finding, and a bundle that was not opened is incomplete.
OTHER_VERDICTS = ("layout/name_reserved", "surface/mcp_bundle")


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_the_footprint_and_the_verdict_are_the_clients(case, tmp_path, capsys):
    files = tree({path: text.encode(errors="surrogateescape") for path, text in case["files"].items()})
    files |= {path: link(target) for path, target in case.get("symlinks", {}).items()}
    (tmp_path / "plugin").mkdir()
    main(["scan", write(tmp_path / "plugin", files), "--format", "json"])
    (got,), want = json.loads(capsys.readouterr().out)["plugins"], case["expect"]

    has_constant_branch = "dead" in case["name"]
    if not (has_constant_branch and want["valid"]) and case["name"] not in OTHER_VERDICTS:
        assert (got["status"] == "ok") == want["valid"], got["problems"]
    if want["scanned"]:
        assert set(want["hosts"]["named"]) <= set(got["hosts"])
        ours = got["events"], got["calls"], got["env"]["reads"], got["env"]["writes"]
        theirs = want["events"], want["calls"], want["env_reads"], want["env_writes"]
        for mine, expected in zip(ours, theirs, strict=True):
            assert (
                set(mine) >= set(expected) if has_constant_branch or not want["valid"] else set(mine) == set(expected)
            )


def test_constant_branches_are_read():
    module = analysed(in_hook("if (process.env.NODE_ENV === 'production') $.http.fetch('https://a.invalid')"))
    assert (module.calls, module.hosts, module.problems) == (("http.fetch",), ("a.invalid",), ())


def test_a_refused_module_keeps_its_footprint_and_lists_every_reason_with_its_place():
    library = "// one\nexport const send = $ => {\n  $.http.fetch('https://a.invalid')\n  return $\n}"
    code = in_hook("$.fs.read('a')\nconst run = $.process.run\nsend($)", "import { send } from './lib'")
    module = analysed(code, {"lib.ts": library})
    assert module.calls == ("fs.read", "http.fetch", "process.run")
    assert [(problem.file, problem.line) for problem in module.problems] == [
        ("lib.ts", 4),
        ("mod.ts", 5),
        ("mod.ts", 6),
    ]
    assert {problem.status for problem in module.problems} == {Status.INVALID}


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_lines_are_counted_however_the_file_was_saved(newline):
    module = analysed("\ufeff" + in_hook("// é\n$.fs.read('é')").replace("\n", newline))
    assert [(item.target, item.line) for item in module.capabilities if item.kind == "read"] == [("é", 5)]


def test_what_the_catalogue_lacks_is_listed_as_unknown():
    module = analysed(in_hook("$.voice.say('a')", event="voice.heard"))
    assert (module.events, module.calls, module.problems) == (("voice.heard",), ("voice.say",), ())
    assert [(item.open_ended, "unknown" in item.sentence) for item in module.capabilities] == [(True, True)] * 2


def test_the_catalogue_holds_all_that_the_client_does():
    everything = {case["name"]: case["expect"] for case in CASES}
    assert set(everything["catalog/all_events"]["events"]) <= catalogue.EVENTS.keys()
    assert set(everything["catalog/all_calls"]["calls"]) <= catalogue.METHODS.keys()
    assert set(catalogue.selected("tool.*")) | set(catalogue.selected("!tool.*")) == catalogue.EVENTS.keys()


@pytest.mark.parametrize(
    "statement",
    [
        "await load<string>($)",
        "e.a || e.b && $!.fs.read('a')",
        "e.a && e.b!.c && $!.fs!.read('a')",
        "void await $.fs.read<string>('a')",
        "const text = (await $.fs.read<string>('a'))!.trim()",
        "const size = 1 + 2 * $.fs.read<string>('a').length",
        "const f = () => !$.fs.read<string>('a')",
        "typeof $!.fs.read('a')",
        "e.a ? e.b : $!.fs.read('a')",
        "e.a = $!.fs.read('a')",
        "return <b>old -> new, {e.a} > {await $.fs.read('a')} >> more</b>",
        "return <b>Q&A && more {await $.fs.read('a')}</b>",
        "let kind: import('claude-code').On[]\n$.fs.read('a')",
    ],
)
def test_code_that_tree_sitter_gets_wrong_is_read(statement):
    module = analysed(in_hook(statement, "function load<T>($) { return $.fs.read('a') }"), entry="mod.tsx")
    assert (found(module, "read"), module.problems) == ({"a"}, ())


@pytest.mark.parametrize(
    "statement",
    [
        "await ($).fs.read('a')",
        "await (await ($.fs).read('a')).trim()",
        "await ['a'].map(path => $.fs.read(path))[0]",
        "await ['a', 'a'].forEach(path => $.fs.read(path))",
        "$.fs.read(await `a`.trim())",
    ],
)
def test_await_before_a_bracket_is_not_taken_for_a_function(statement):
    module = analysed(in_hook(statement), entry="mod.js")
    assert (found(module, "read"), module.problems) == ({"a"}, ())


@pytest.mark.parametrize("entry", ["mod.js", "mod.ts"])
@pytest.mark.parametrize(
    "hiding", ["// a\r", "// a\u2028", "// a\u2029", "let a = 1; a <!--a, ", "let a = 1; a\n-->a, "]
)
def test_what_only_looks_like_a_comment_hides_no_call(hiding, entry):
    module = analysed(in_hook(f"{hiding}$.fs.read('a')"), entry=entry)
    assert module.calls == ("fs.read",) or module.problems


@pytest.mark.parametrize("name", ["Names.B", "'A' || 'B'", "null ?? 'A'", "true ? 'A' : 'B'"])
def test_what_the_clients_compiler_turns_into_a_literal_counts_as_one(name):
    module = analysed(in_hook(f"$.env.set({name}, '')", "enum Names { A = 'A', B = A }"))
    assert (module.env.writes, module.problems) == (("A",), ())


def test_a_repair_does_not_hide_a_dynamic_import():
    module = analysed(in_hook("let kind: import('claude-code').On[]\nawait import('./other')"))
    assert ["import()" in problem.message for problem in module.problems] == [True]


def test_a_syntax_error_is_incomplete_and_the_rest_is_still_listed():
    module = analysed(in_hook("$.fs.read('a')") + "const = ;")
    assert module.calls == ("fs.read",)
    assert [(problem.status, problem.line) for problem in module.problems] == [(Status.INCOMPLETE, 7)]


@pytest.mark.parametrize(
    ("name", "library"),
    [
        (
            "lib.mjs",
            "const a = 1; export { a as function, a as null, a as default }; export * as class from './lib.mjs'",
        ),
        ("lib.mjs", "import { null as b } from './lib.mjs'; const a = 1; export { a as null, a as default }"),
        ("lib.ts", "const a = { b: () => { c += 1; return c }, d() { c = 0 } }; export default 1".replace(" ", "\xa0")),
        ("lib.ts", "interface A<in T, out U, in out V> {}; export default 1"),
        (
            "lib.ts",
            "type A<\n  /** Why. */\n  out T = unknown,\n  // Why.\n  in $U extends B = C\n> = 1; export default 1",
        ),
    ],
)
def test_valid_code_that_the_grammar_lacks_is_read(name, library):
    code = in_hook("$.fs.read(`${one}.txt`)", f"import {{ default as one }} from './{name}'")
    module = analysed(code, {name: library})
    assert (module.problems, found(module, "read")) == ((), {"1.txt"})
