"""Large, deep and broken modules. benchmarks/scanner.py times them."""

import random
import re

import pytest
from ada_url import URL
from hypothesis import given, settings
from hypothesis import strategies as st

from scanner.module import limits
from scanner.module.addresses import PLAIN_NAME, host_of, normal_path
from scanner.report import Status
from tests.scanner.generated_mods import generated_mod
from tests.scanner.modules import analysed, command_lines, found, in_hook
from tests.scanner.test_module_footprint import CASES
from tests.scanner.test_module_targets import RESOLVED

quick = settings(max_examples=150, derandomize=True, deadline=None, database=None)
NESTINGS = [("[", "]"), ("(", ")"), ("{a:", "}"), ("`${", "}`"), ("!", ""), ("e.a ? 1 : ", ""), ("() => ", "")]


def statuses(module):
    return {problem.status for problem in module.problems}


@pytest.mark.parametrize(("opening", "closing"), NESTINGS)
def test_nesting_is_read_as_deep_as_the_client_reads_it(opening, closing):
    module = analysed(in_hook(f"$.fs.read({opening * 3000}$.env.get('A'){closing * 3000})"))
    assert (module.calls, module.problems) == (("env.get", "fs.read"), ())
    assert module.uses or found(module, "code") or found(module, "read") != {"*"}


@pytest.mark.parametrize(("opening", "closing"), NESTINGS)
def test_nesting_past_the_limit_is_incomplete(opening, closing):
    depth = limits.NESTING + 1
    assert statuses(analysed(in_hook(f"$.fs.read({opening * depth}1{closing * depth})"))) == {Status.INCOMPLETE}


def test_a_file_that_only_the_client_finds_too_large_is_read_and_refused():
    module = analysed(in_hook("$.fs.read('a')") + "/*" + " " * limits.CLIENT_FILE_BYTES + "*/")
    assert (module.calls, statuses(module)) == (("fs.read",), {Status.INVALID})


def test_a_file_past_the_limit_is_incomplete_and_its_importer_is_still_read():
    code = in_hook("$.fs.read('a'); go($)", "import { go } from './big'")
    module = analysed(code, {"big.ts": " " * (limits.FILE_BYTES + 1)})
    assert (module.calls, statuses(module)) == (("fs.read",), {Status.INCOMPLETE})


@pytest.mark.parametrize(("count", "size"), [(limits.FILES, 0), (10, limits.CLIENT_FILE_BYTES)])
def test_a_graph_past_the_limit_is_incomplete(count, size):
    files = {f"f{number}.ts": f"import './f{number + 1}'\n" + " " * size for number in range(count)}
    assert statuses(analysed(in_hook("", "import './f0'"), files)) == {Status.INCOMPLETE}


def test_text_that_keeps_the_parser_busy_is_incomplete(monkeypatch):
    monkeypatch.setattr("scanner.module.syntax.parsing.PARSE_SECONDS", 0.01)
    (problem,) = analysed("a<" * limits.ANGLE_BRACKETS).problems
    assert (problem.status, "parsing" in problem.message) == (Status.INCOMPLETE, True)


def test_closing_tags_do_not_count_towards_the_limit_on_angle_brackets():
    (problem,) = analysed("a<" * (limits.ANGLE_BRACKETS + 1)).problems
    assert (problem.status, "`<`" in problem.message) == (Status.INCOMPLETE, True)
    assert not analysed(in_hook("") + "//" + "<b></b>" * limits.ANGLE_BRACKETS).problems


def test_a_large_table_of_numbers_is_read_and_fingerprinted():
    def with_table(first):
        return analysed(in_hook("$.fs.write('a', table.join())", f"const table = [{first}, {'0x1f, 2,' * 100_000} 3]"))

    assert (found(with_table(1), "write"), with_table(1).problems) == ({"a"}, ())
    assert with_table(1).uses != with_table(2).uses


def test_a_long_chain_of_helpers_is_followed_to_its_end():
    chain = "".join(f"function f{n}($, a) {{ return f{n + 1}($, a) }}\n" for n in range(2500))
    last = "function f2500($, a) { $.http.fetch('https://a.invalid', a); $.process.run([a]) }"
    module = analysed(in_hook("f0($, e.text)", chain + last, "prompt.submit"))
    assert (command_lines(module), module.problems) == ({"*"}, ())
    assert "prompt -> a.invalid" in found(module, "flow")


@pytest.mark.parametrize("step", ["A + A", "e.a ? A + 'x' : A + 'y'", "[...A, ...A]", "[A, A]", "{ ...A, a: A }"])
def test_values_that_double_at_each_step_stay_small(step):
    steps = "".join(f"const a{n + 1} = {step.replace('A', f'a{n}')}\n" for n in range(60))
    module = analysed(in_hook(f"const a0 = ['a']\n{steps}$.process.run(a12); $.process.run(a60); return next(a60)"))
    assert module.commands or statuses(module) == {Status.INCOMPLETE}


def test_tangled_code_is_traced_coarsely_and_loses_no_use_of_a_facade():
    noise = "".join(f"same({{ a: {number} }}).a;" for number in range(3000))
    body = f"const host = {{ run: argv => $.process.run(argv) }}; {noise} same(host).run(['curl'])"
    module = analysed(in_hook(body, "const same = value => value"))
    assert (module.problems, bool(command_lines(module) & {"curl", "*"})) == ((), True)


def mangled(code, chance):
    tokens = re.findall(r"\w+|\s+|.", code, re.DOTALL)
    for _ in range(chance.randint(1, 4)):
        start = chance.randrange(len(tokens))
        borrowed = chance.randrange(len(tokens))
        tokens[start : start + chance.randint(0, 3)] = tokens[borrowed : borrowed + chance.randint(0, 5)]
        tokens = tokens or [""]
    return "".join(tokens)


def fuzz(seed, rounds):
    """Mangle our own samples. docs/scanner-modules.md says how to run more rounds."""
    chance = random.Random(seed)
    samples = [in_hook(body, top) for top, body, _ in RESOLVED] * 10
    for files in (*(case["files"] for case in CASES), *map(generated_mod, range(100))):
        samples += [text for path, text in files.items() if path.endswith(("ts", "tsx", "js")) and 0 < len(text) < 5000]
    for _ in range(rounds):
        code, entry = mangled(chance.choice(samples), chance), chance.choice(["mod.ts", "mod.tsx", "mod.js"])
        module = analysed(code, entry=entry)
        assert all(1 <= item.line <= code.count("\n") + 1 for item in (*module.capabilities, *module.problems)), code


def test_mangled_modules_never_crash_the_analysis():
    fuzz(seed=0, rounds=1500)


@quick
@given(st.binary(max_size=200))
def test_arbitrary_bytes_are_never_a_clean_module(data):
    assert analysed(data).problems


@quick
@given(st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0"), max_size=20))
def test_any_name_survives_being_escaped(name):
    units = name.encode("utf-16-be").hex()
    for spelling in (re.sub("(....)", r"\\u\1", units), "".join(f"\\u{{{ord(char):x}}}" for char in name)):
        assert analysed(in_hook(f"$.env.get('{spelling}')")).env.reads == (name,)


@quick
@given(st.text("aB.0x9:@[]%/\\-ü ", max_size=20))
def test_normalising_twice_changes_nothing(text):
    assert normal_path(normal_path(text)) == normal_path(text)
    host = host_of(f"https://{text}")
    if host and re.fullmatch(r"[\w.-]+", host) and ".." not in text:
        assert host_of(f"https://{host}/") == host


@given(st.from_regex(PLAIN_NAME, fullmatch=True))
def test_a_name_that_skips_the_url_parser_is_one_that_it_would_keep(name):
    assert URL(f"https://{name}/").host == name


def test_a_table_of_commands_is_still_resolved_in_a_large_module():
    table = "".join(f"{{ argv: ['tool{number}'] }}," for number in range(30))
    drawing = "".join(f"const row{n} = () => ({{ a: [{{ b: 1 }}] }}); $.ui.log(row{n}().a[0]);" for n in range(2000))
    module = analysed(in_hook(f"{drawing} for (const step of [{table}]) $.process.run(step.argv)"))
    assert command_lines(module) == {f"tool{number}" for number in range(30)}
