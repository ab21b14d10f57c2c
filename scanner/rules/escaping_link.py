from collections.abc import Iterator

from scanner.packaging.repository import inside
from scanner.report import Severity
from scanner.rules.hit import Hit
from scanner.survey import Survey

ID = "escaping-link"
SUMMARY = "A link leads out of what was scanned."
REMEDY = "Replace the link with the file itself."


def check(survey: Survey) -> Iterator[Hit]:
    # Links that could be followed are already replaced by their contents.
    for path, target in sorted(survey.links.items()):
        if target.startswith("/") or inside(path.rpartition("/")[0], target) is None:
            yield Hit(Severity.HIGH, f"The link leaves the plugin for {target[:200]}.", path, 1)
        else:
            yield Hit(Severity.MEDIUM, f"The link to {target[:200]} cannot be followed.", path, 1)
