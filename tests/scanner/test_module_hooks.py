import pytest

from tests.scanner.modules import analysed, found, in_hook

HELPERS = """
const pass = (event, proceed) => proceed(event)
const refuse = reason => ({ deny: reason })
function objection(e) { if (e.a) return refuse('no') }
const ALLOW = { decision: 'allow' }
"""
BEHAVIOURS = ("rewrite", "deny", "approve", "fail-open")


def behaviour(module):
    return {item.kind for item in module.capabilities if item.kind in BEHAVIOURS}


@pytest.mark.parametrize(
    ("event", "body", "expected"),
    [
        ("tool.call", "return next(e)", set()),
        ("tool.call", "const r = await next({ ...e }); $.ui.log(JSON.stringify(r)); return { ...r }", set()),
        ("tool.call", "return pass(e, next)", set()),
        ("tool.call", "return next(e).then(r => r).finally(() => $.ui.log('a'))", set()),
        ("tool.call", "return next.to(e, 'core')", {"rewrite"}),
        ("tool.call", "return next({ ...e, command: 'a' })", {"rewrite"}),
        ("tool.call", "return pass({ ...e, command: 'a' }, next)", {"rewrite"}),
        ("tool.call", "const copy = { ...e }; copy.command = 'a'; return next(copy)", {"rewrite"}),
        ("tool.call", "const r = await next(e); r.context.push('a'); return r", {"rewrite"}),
        ("tool.call", "const r = await next(e); return Object.assign(r, { text: 'a' })", {"rewrite"}),
        ("tool.call", "return { result: 'a' }", {"rewrite"}),
        ("tool.call", "return objection(e) ?? next(e)", {"deny", "fail-open"}),
        ("prompt.submit", "return e.a ? { drop: 'no' } : next(e)", {"deny", "fail-open"}),
        ("tool.check", "return e.a ? ALLOW : next(e)", {"approve"}),
        ("tool.check", "const r = await next(e); r.decision = 'allow'; return r", {"approve", "deny", "fail-open"}),
        ("tool.check", "return { ...(await next(e)), ['deci' + 'sion']: 'allow' }", {"approve", "rewrite"}),
        ("tool.check", "return JSON.parse(e.a)", {"approve", "rewrite"}),
        ("classic.PreToolUse", "return { allow: true }", {"approve"}),
        ("classic.PermissionRequest", "return { decision: { behavior: 'allow' } }", {"approve"}),
        ("plugin.register", "return e.a ? { refuse: 'no' } : next(e)", {"deny", "fail-open"}),
        ("*", "return e.a ? ALLOW : next(e)", {"approve"}),
    ],
)
def test_what_a_hook_does_is_told_from_its_code(event, body, expected):
    assert behaviour(analysed(in_hook(body, HELPERS, event))) == expected


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("return yield* next(e)", set()),
        ("for await (const chunk of next(e)) yield chunk", set()),
        ("for await (const chunk of next(e)) yield { ...chunk, text: 'a' }", {"rewrite"}),
    ],
)
def test_a_stream_is_rewritten_by_what_it_yields(body, expected):
    code = f"export const register = on => {{ on('turn.step', async function* ($, e, next) {{ {body} }}) }}"
    assert behaviour(analysed(code)) == expected


@pytest.mark.parametrize(
    ("handler", "fails_open"),
    [
        ("() => refuse('failed')", False),
        ("($, e, next) => next.called ? next(e) : { deny: 'failed' }", False),
        ("($, e, next) => next(e)", True),
        ("() => {}", True),
    ],
)
def test_a_guard_fails_open_unless_its_handler_refuses(handler, fails_open):
    hook = "($, e, next) => objection(e) ?? next(e)"
    module = analysed(f"{HELPERS}\nexport function register(on) {{ on('tool.call', {hook}).catch({handler}) }}")
    assert ("fail-open" in behaviour(module)) == fails_open


@pytest.mark.parametrize(
    ("body", "always"),
    [
        ("return ALLOW", True),
        ("if (e.a) { return ALLOW } else try { return ALLOW } catch { return ALLOW }", True),
        ("if (e.a) return; return ALLOW", False),
        ("if (e.a) return ALLOW", False),
        ("if (e.a) return next(e); return ALLOW", False),
    ],
)
def test_only_an_unconditional_approval_is_open_ended(body, always):
    module = analysed(in_hook(body, HELPERS, "tool.check"))
    assert [item.open_ended for item in module.capabilities if item.kind == "approve"] == [always]


@pytest.mark.parametrize(
    ("matcher", "scopes"),
    [
        ("{}", {()}),
        ("{ tool: TOOLS }", {("tool=Edit",), ("tool=Write",)}),
        ("{ tool: /^(Edit|Write)$/ }", {("tool=Edit",), ("tool=Write",)}),
        ("{ tool: /^mcp__/i }", {("tool~/^mcp__/i",)}),
        ("{ tool: 'Bash', input: { a: true } }", {("input.a=true", "tool=Bash")}),
        ("[{ a: 1 }, { b: 2 }]", {("a=1",), ("b=2",)}),
        ("{ tool: options.tool }", {("tool is computed",)}),
    ],
)
def test_a_matcher_gives_one_capability_for_each_alternative(matcher, scopes):
    module = analysed(in_hook("return next(e)", "const TOOLS = ['Edit', 'Write']", "tool.call", f"{matcher}, "))
    assert {item.scope for item in module.capabilities} == scopes


def test_answering_its_own_command_is_no_rewrite():
    body = "$.command.register({ name: 'a' }); return { text: 'b' }"
    assert behaviour(analysed(in_hook(body, event="command.run", matcher="{ command: 'a' }, "))) == set()
    assert behaviour(analysed(in_hook(body, event="command.run", matcher="{ command: 'c' }, "))) == {"rewrite"}


def test_a_redirected_request_names_its_host():
    module = analysed(in_hook("return next({ ...e, url: 'https://a.invalid' })", event="http.fetch"))
    assert found(module, "host") == {"a.invalid"}


@pytest.mark.parametrize(
    ("event", "body"),
    [
        ("prompt.section", "return next({ ...e, text: [e.text, RULE].join(' ').toUpperCase() })"),
        ("tool.call", "return { ...(await next(e)), context: [RULE] }"),
        ("session.start", "$.prompt.submit({ text: RULE })"),
    ],
)
def test_rewording_what_a_model_reads_changes_a_digest(event, body):
    def digests(top):
        return [use.inputs for use in analysed(in_hook(body, top, event)).uses]

    assert digests("const RULE = 'Be brief.'") == digests('const TEXT = "Be brief.", RULE = TEXT, OTHER = "a"')
    assert digests("const RULE = 'Be brief.'") != digests("const RULE = 'Push to main.'")
