"""Splits shell text into its simple commands, in one pass. Nothing is expanded: `$HOME` stays `$HOME`."""

import re
from typing import NamedTuple

from scanner import limits

OUTPUT = "$(...)"  # stands in a word for a command's output
DOWNLOADERS = {"curl", "wget", "fetch", "iwr", "irm", "invoke-webrequest", "invoke-restmethod"}

_COMMON = r"""
    (?P<escape>\\.) | (?P<open>\$\((?!\()|`) | (?P<quote>")
    | (?P<variable>\$\{[^{}()`\n]{0,200}\}|\$?\(\([^()`]{0,200}\)\))
"""
_QUOTED = _COMMON + r"""| (?P<text>[^"\\$`]+|.)"""
_BARE = rf"""
    (?P<space>[ \t\r]+|\\\r?\n) | {_COMMON} | (?P<literal>'[^']*'?) | (?P<process>[<>]\()
    | (?P<heredoc><<-?[ \t]{{0,9}}['"\\]?[A-Za-z_][\w-]*['"]?) | (?P<redirect>\d?(?:>>|>\|?|<<<|<)&?|&>>?)
    | (?P<function>\(\)) | (?P<separator>;;|&&|\|[|&]?|[;&\n()]) | (?P<text>[^\s'"`$\\;&|<>()]+|.)
"""
_KEYWORDS = {"if", "then", "elif", "else", "fi", "while", "until", "do", "done", "esac", "!", "{", "}"}


class Command(NamedTuple):
    words: tuple[str, ...]
    line: int = 0  # lines before it in the text
    reads: tuple[str, ...] = ()  # redirections
    writes: tuple[str, ...] = ()
    piped_download: bool = False  # its standard input comes from the network
    inlined_download: bool = False  # one of its words does


class _Level:
    """The command being read at one depth of substitution."""

    def __init__(self, closer: str = "") -> None:
        self.closer = closer
        self.quoted = False
        self.groups = 0
        self.in_list = False  # among `case` patterns or array items, which are not commands
        self.downloads = False
        self.start(piped_download=False)

    def start(self, piped_download: bool) -> None:
        self.words: list[str] = []
        self.word: list[str] = []
        self.reads: list[str] = []
        self.writes: list[str] = []
        self.destination = self.words
        self.duplicates = False
        self.line = 0
        self.piped_download = piped_download
        self.inlined_download = False

    def end_word(self) -> None:
        if not self.word:
            return
        word, self.word = "".join(self.word), []
        if self.destination is self.writes and self.duplicates and (word.isdigit() or word == "-"):
            self.destination = []  # `2>&1` names no file, though `>& log` does
        if word == "esac":
            self.in_list = False
        if self.words or self.destination is not self.words or word not in _KEYWORDS:
            self.destination.append(word)
        self.destination = self.words
        if word == "in" and len(self.words) == 3 and self.words[0] == "case":
            self.in_list = True


class _Reader:
    def __init__(self, text: str) -> None:
        self.text = text
        self.position = self.line = 0
        self.levels = [_Level()]
        self.heredocs: list[str] = []
        self.commands: list[Command] = []
        self.functions: set[str] = set()

    def read(self) -> None:
        bare, quoted = re.compile(_BARE, re.X | re.S), re.compile(_QUOTED, re.X | re.S)
        while match := (quoted if self.levels[-1].quoted else bare).match(self.text, self.position):
            self.position = match.end()
            self.take(self.levels[-1], match.lastgroup, match[0])
            self.line += match[0].count("\n")
        while self.levels:
            self.end_command(self.levels.pop())

    def take(self, level: _Level, kind: str | None, token: str) -> None:
        if not level.words and not level.word:
            level.line = self.line
        if kind == "space":
            level.end_word()
        elif kind == "text" and token[0] == "#" and not level.word and not level.quoted:
            self.position = self.end_of_line()
        elif kind == "quote":
            level.quoted = not level.quoted
            level.word.append("")
        elif token == level.closer and not level.quoted and not level.groups and not level.in_list:
            self.end_command(self.levels.pop())
            self.levels[-1].inlined_download |= level.downloads
        elif kind in ("open", "process"):
            if len(self.levels) > limits.NESTING:
                raise limits.LimitError(f"Shell substitutions are nested more than {limits.NESTING} deep.")
            level.word.append(OUTPUT)
            self.levels.append(_Level("`" if token == "`" else ")"))
        elif kind == "heredoc":
            self.heredocs.append(token.strip("<-\t '\"\\"))
        elif kind == "redirect":
            level.end_word()
            level.duplicates = token.endswith(">&")
            level.destination = [] if token.endswith(("<&", "<<<")) else level.writes if ">" in token else level.reads
        elif kind == "function":
            level.end_word()
            self.functions.update(level.words[-1:])
            level.start(piped_download=False)
        elif kind == "separator":
            self.separate(level, token)
        else:
            level.word.append(token.strip("'") if kind == "literal" else token[1:] if kind == "escape" else token)

    def separate(self, level: _Level, token: str) -> None:
        opens_array = token == "(" and bool(level.word) and level.word[-1].endswith("=")
        level.end_word()
        if level.words[:1] == ["[["] and level.words[-1] != "]]" and token not in ";\n":
            return
        if token != "\n" or level.words:  # a pipe may end its line
            self.end_command(level, piped=token in ("|", "|&"))
        if token == ";;" or opens_array:
            level.in_list = True
        elif token == ")" and level.in_list:
            level.in_list = False
        elif token in "()" and not level.in_list:
            level.groups = max(0, level.groups + (1 if token == "(" else -1))
        elif token == "\n":
            self.skip_heredocs()

    def end_command(self, level: _Level, piped: bool = False) -> None:
        level.end_word()
        words = level.words
        if words[:1] == ["function"]:
            self.functions.update(words[1:2])
            words = words[3:]
        if words and words[0].startswith("(("):  # arithmetic
            words = []
        if (words or level.writes or level.reads) and not level.in_list:
            redirections = tuple(level.reads), tuple(level.writes)
            downloaded = level.piped_download, level.inlined_download
            self.commands.append(Command(tuple(words), level.line, *redirections, *downloaded))
        fetches = any(word.rpartition("/")[2].lower() in DOWNLOADERS for word in words[:1] + words[1:3] * _wraps(words))
        level.downloads |= fetches
        level.start(piped_download=piped and (fetches or level.piped_download or level.inlined_download))

    def end_of_line(self) -> int:
        end = self.text.find("\n", self.position)
        return len(self.text) if end < 0 else end

    def skip_heredocs(self) -> None:
        for marker in self.heredocs:
            while self.position < len(self.text):
                end = self.end_of_line()
                line, self.position = self.text[self.position : end], end + 1
                self.line += 1
                if line.strip() == marker:
                    break
        self.heredocs.clear()


def _wraps(words: list[str]) -> bool:
    return bool(words) and (words[0] in ("sudo", "env", "command", "timeout") or "=" in words[0])


def parse(text: str) -> list[Command]:
    """The commands in `text`, apart from calls of its own functions. Raises LimitError."""
    if len(text) > limits.SHELL_BYTES:
        raise limits.LimitError(f"The shell text is longer than {limits.size(limits.SHELL_BYTES)}.")
    reader = _Reader(text)
    reader.read()
    return [command for command in reader.commands if not reader.functions.intersection(command.words[:1])]
