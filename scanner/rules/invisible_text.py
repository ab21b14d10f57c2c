from collections.abc import Iterator

from scanner.markers import Markers
from scanner.report import Severity
from scanner.rules.hit import Hit, matches
from scanner.survey import Survey

ID = "invisible-text"
SUMMARY = "Characters hide text from a reviewer, or show it in another order."
REMEDY = "Remove the characters, or write them as escapes."

# The patterns match UTF-8. Each is only tried on a file that holds one of its hints.
TAG = rb"\xf3\xa0[\x80\x81][\x80-\xbf]"
# The flags of England, Scotland and Wales are spelt with tags.
FLAG = rb"\xf0\x9f\x8f\xb4\xf3\xa0\x81\xa7\xf3\xa0\x81\xa2(?:\xf3\xa0\x81[\xa1-\xba]){3}\xf3\xa0\x81\xbf"
ZERO_WIDTH = rb"(?:\xe2\x80[\x8b-\x8d]|\xe2\x81[\xa0-\xa4]|\xef\xbb\xbf)"
SELECTOR = rb"(?:\xef\xb8[\x80-\x8f]|\xf3\xa0[\x84-\x87][\x80-\xbf])"
# The end of one variation selector and the start of the next: a single one is part of many emoji.
SELECTORS = (*(b"\xb8%c\xef" % byte for byte in range(0x80, 0x90)), b"\xf3\xa0")
JOINERS = (b"\xe2\x80\x8b", b"\xe2\x80\x8c", b"\xe2\x80\x8d", b"\xe2\x81", b"\xef\xbb\xbf")
DIRECTIONS = (b"\xe2\x80\xaa", b"\xe2\x80\xab", b"\xe2\x80\xad", b"\xe2\x80\xae", b"\xe2\x81")
HIDERS = (
    ("invisible tag characters", Severity.HIGH, (b"\xf3\xa0",), rb"%s|((?:%s)+)" % (FLAG, TAG)),
    ("controls that reorder text", Severity.HIGH, DIRECTIONS, rb"(\xe2\x80[\xaa\xab\xad\xae]|\xe2\x81[\xa6-\xa8])"),
    ("a run of variation selectors", Severity.HIGH, SELECTORS, rb"(%s{3,})" % SELECTOR),
    ("a run of zero-width characters", Severity.HIGH, JOINERS, rb"(%s{4,})" % ZERO_WIDTH),
    ("a zero-width character inside a word", Severity.MEDIUM, JOINERS, rb"(?<=\w)(%s{1,3})(?=\w)" % ZERO_WIDTH),
    ("a blank letter", Severity.MEDIUM, (b"\xe3\x85\xa4", b"\xef\xbe\xa0"), rb"(\xe3\x85\xa4|\xef\xbe\xa0)"),
)
ANY_HIDER = Markers(*{hint for _, _, hints, _ in HIDERS for hint in hints})


def check(survey: Survey) -> Iterator[Hit]:
    for path, file in survey.files.items():
        if file.data.isascii() or not ANY_HIDER.any_in(file.data):
            continue
        # A NUL must not be enough to hide a file that is read as text.
        in_use = any(path in group for group in (survey.module_files, survey.instruction_files, survey.script_files))
        if not (in_use or path in survey.texts):
            continue
        for name, severity, hints, pattern in HIDERS:
            if any(hint in file.data for hint in hints):
                lines = {line: None for line, match in matches(pattern, file.data) if match[1]}
                for line in lines:
                    yield Hit(severity, f"The line holds {name}.", path, line)
