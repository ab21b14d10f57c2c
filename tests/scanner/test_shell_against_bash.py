"""Generated scripts are run by the real Bash, on made-up programs, and the scan must list every one that it ran."""

import random
import re
import shutil
import subprocess
from itertools import count

from scanner.shell import programs, syntax

# `P` is a new program, `W` a word, `C` a command and `L` a list of commands.
WORDS = [
    *("a", "-b", "'c d'", '"e f"', "$V", '"${V:-g}"', r"$'it\'s'", r"\#", "h#i", r"\'", '"\'"', "'\"'", r'"\""', "=="),
    *("$(L)", '"$(L)"', "`P`", "`P` `P`", r"`P \`P\``", "<(L)", "${V:-$(P)}", "${V:-`P`}", "${HOME#$(P)}", "$(P)#j"),
    *("\"${V:-'$(P)'}\"", "${HOME/k/`P`}", "$(($(P) + 1))", "\\\n l", "'$('", '"m\nn"', "{o,p}", "$", r"q\ #r", "=~"),
]
COMMANDS = [
    *("P", "P", "P W", "P W W", "P W >/dev/null", "P 2>&1 W", "A=W P", "A=W", "export A=W", r"\P", "'P'", "P <<<W"),
    *("( L )", "{ L; }", "if L; then L; fi", "for v in W; do L; done", "case a in b|c) L;; *) L;; esac"),
    *("[[ -n $(P) ]]", '[ -z "$(P)" ]', "A=(W W)", "A=W 2>/dev/null", "f() { L; }; f", "{ time { L; }; }"),
    *("{ P <<E\n  $(P) `P`\nEnd\n  E\n'$(P)\nE\n}", "{ P <<'E' | P\n'$(\nE\n}", "{ P <<-E; P\n\t$(P)\n\tE\n}"),
]
LISTS = ["C", "C", "C; C", "C\nC", "C | C", "C | C | C\nC", "C && C", "C || C", "C # it's\nC", "C &&\nC", "C\n\\\nC"]


def generated(seed):
    chance, numbers = random.Random(seed), count()

    def filled(text, depth):
        def choice(match):
            options = {"P": [""], "W": WORDS, "C": COMMANDS, "L": LISTS}[match[0]]
            chosen = chance.choice(options if depth < 4 else options[:2])
            return filled(chosen, depth + 1) if chosen else f"prog{next(numbers)}"

        return re.sub(r"[PWCL]", choice, text)

    return filled("L\nL", 0)


def ran(script, folder):
    """The programs that Bash looked for, or None if it rejects the script."""
    bash = shutil.which("bash")
    if subprocess.run([bash, "-n", "-c", script], capture_output=True).returncode:
        return None
    start = 'exec 9>&1 >/dev/null; command_not_found_handle() { echo "$1" >&9; }\n'
    environment = {"PATH": str(folder), "HOME": str(folder)}
    output = subprocess.run([bash, "-c", start + script], input=b"", capture_output=True, cwd=folder, env=environment)
    return set(re.findall(r"(?m)^prog\d+$", output.stdout.decode()))


def listed(parsed):
    return {word for command in parsed.commands for word in programs.without_assignments(command.words)[:1]}


def test_no_command_that_bash_runs_is_missed_in_silence(tmp_path):
    read = 0
    for script in map(generated, range(300)):
        parsed, expected = syntax.parse(script), ran(script, tmp_path)
        if expected and parsed.error_line is None:
            read += 1
            assert expected <= listed(parsed), script
    assert read > 240  # the rest are reported as unread
