import re
from collections.abc import Iterator

from scanner.documents import stamp
from scanner.markers import Markers
from scanner.report import Severity
from scanner.rules.hit import Hit, matches
from scanner.survey import Survey

ID = "embedded-secret"
SUMMARY = "A key or token is written into the plugin."
REMEDY = "Revoke it, and take it from a sensitive `userConfig` option or the environment."

# A kind of secret, the marker that it starts with, and a pattern for the rest.
SECRETS = (
    ("a private key", b"PRIVATE KEY-----", rb"(?:\s|\\[rn]){1,20}[A-Za-z0-9+/]{60,}"),
    ("an AWS access key", b"AKIA", rb"[A-Z2-7]{16}\b"),
    *(("a GitHub token", marker, rb"[A-Za-z0-9]{36}\b") for marker in (b"ghp_", b"gho_", b"ghs_", b"ghu_")),
    ("a GitHub token", b"github_pat_", rb"\w{60,}"),
    ("a GitLab token", b"glpat-", rb"[\w-]{20,}"),
    ("an Anthropic key", b"sk-ant-", rb"[\w-]{40,}"),
    ("an OpenAI key", b"sk-proj-", rb"[\w-]{40,}"),
    ("a Slack token", b"xox", rb"[abps]-\d{8,14}-[\w-]{20,}"),
    ("a Slack webhook", b"hooks.slack.com/services/", rb"T\w{8,12}/B\w{8,12}/\w{24}"),
    ("a Stripe key", b"k_live_", rb"(?<!pk_live_)[A-Za-z0-9]{24,}"),
    ("a Google API key", b"AIza", rb"[\w-]{35}\b"),
    ("an npm token", b"npm_", rb"[A-Za-z0-9]{36}\b"),
)
MARKERS = Markers(*(marker for _, marker, _ in SECRETS))
PLACEHOLDERS = (b"example", b"xxxx", b"your", b"0000", b"12345", b"abcde", b"fake", b"dummy", b"placeholder")


def check(survey: Survey) -> Iterator[Hit]:
    for path, data in survey.texts.items():
        for name, marker, rest in SECRETS if MARKERS.any_in(data) else ():
            if marker in data:
                for line, match in matches(re.escape(marker) + rest, data):
                    secret = match[0][len(marker) :]
                    if len(set(secret)) >= 9 and not any(word in secret.lower() for word in PLACEHOLDERS):
                        yield Hit(Severity.HIGH, f"Holds what looks like {name}.", path, line, stamp(secret))
