import pytest

from scanner.shell import installers, syntax
from tests.scanner.plugins import hook, report, targets


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("git -C repo push origin && gh pr view 1", {"git push", "gh pr view"}),
        ("A=1 sudo -u root env B=2 /usr/bin/git status", {"sudo", "env", "git status"}),
        ("bash -lc 'make test | tee log'", {"bash", "make test", "tee"}),
        ('echo "$(date) `id`" "not; run"', {"date", "id"}),
        ('echo "${A:-$(whoami)}"', {"whoami"}),
        ("# rm -rf /\nls \\\n  -l", {"ls"}),
        ("cat <<'END'\nrm -rf /\nEND\nls", {"cat", "ls"}),
        ('case "$a" in\n  b|c) ls ;;\n  *) id ;;\nesac\ndate', {"ls", "id", "date"}),
        ("if [[ -f a && b ]]; then ls; fi; ((n++)); list=(a b)", {"ls"}),
        ("tidy() { gofmt -l .; }; tidy", {"gofmt"}),
        ("find . -exec rm {} \\;", {"find", "rm"}),
        ("command -v jq", set()),
        ('"$TOOL" run; git "$1"', {"*", "git *"}),
    ],
)
def test_the_programs_of_a_shell_line_are_named(line, expected):
    assert targets(report(hook(line)), "program") == expected


def test_commands_know_their_line_and_redirections():
    assert syntax.parse("\n\nsort <in >>out 2>&1") == [syntax.Command(("sort",), 2, ("in",), ("out",))]


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("npx -y tool@1.2.3 -p 80", ["tool@1.2.3"]),
        ("uvx --from=kit tool", ["kit"]),
        ("pnpm dlx tool", ["tool"]),
        ("python3 -m pip install -r list.txt a b==1.0", ["a", "b==1.0"]),
        ("docker run -i --rm -e KEY image:latest serve", ["image:latest"]),
        ("npm install", []),
    ],
)
def test_fetched_packages_are_named(line, expected):
    assert installers.packages(line.split()) == expected
