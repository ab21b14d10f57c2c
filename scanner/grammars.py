"""The tree-sitter parsers of the languages that the scanner reads."""

from importlib.machinery import ExtensionFileLoader, PathFinder
from threading import local
from time import monotonic, thread_time

from tree_sitter import Language, Node, Parser

from scanner.limits import PARSE_SECONDS, SCRIPT_BYTES, LimitError, size

QUICK_BYTES = 4096  # no text this short can keep a parser busy

# For each language, its package and the function there that returns the grammar.
GRAMMARS = {
    "bash": ("tree_sitter_bash", "language"),
    "javascript": ("tree_sitter_javascript", "language"),
    "python": ("tree_sitter_python", "language"),
    "tsx": ("tree_sitter_typescript", "language_tsx"),
    "typescript": ("tree_sitter_typescript", "language_typescript"),
}

_parsers = local()  # a parser is quicker when it is reused, but belongs to one thread


def parser_for(language: str) -> Parser:
    parsers: dict[str, Parser] = vars(_parsers)
    if language not in parsers:
        parsers[language] = Parser(_grammar(*GRAMMARS[language]))
    return parsers[language]


def _grammar(package: str, function: str) -> Language:
    """Loads only the package's compiled part. Its `__init__` imports as much as a fifth of a whole small scan costs."""
    folder = PathFinder.find_spec(package)
    binding = folder and PathFinder.find_spec(f"{package}._binding", folder.submodule_search_locations)
    if not binding or not isinstance(binding.loader, ExtensionFileLoader):
        raise ModuleNotFoundError(f"{package} is not installed")
    module = binding.loader.create_module(binding)
    binding.loader.exec_module(module)
    return Language(getattr(module, function)())


def parse_script(language: str, data: bytes) -> Node:
    """The root of a script's tree. Raises LimitError if the script is too large, or parsing it too slow."""
    if len(data) > SCRIPT_BYTES:
        raise LimitError(f"The script is larger than {size(SCRIPT_BYTES)}.")
    parser = parser_for(language)
    if len(data) <= QUICK_BYTES:
        return parser.parse(data).root_node
    wall_deadline, deadline = monotonic() + PARSE_SECONDS, thread_time() + PARSE_SECONDS
    try:
        return parser.parse(
            lambda offset, _: data[offset : offset + QUICK_BYTES],
            # The processor's clock is slow to read, and never runs ahead of the other.
            progress_callback=lambda *_: monotonic() > wall_deadline and thread_time() > deadline,
        ).root_node
    except ValueError:
        parser.reset()
        raise LimitError("Parsing the file takes too long.") from None
