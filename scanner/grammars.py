"""The tree-sitter parsers of the languages that the scanner reads."""

from importlib.machinery import ExtensionFileLoader, PathFinder
from threading import local

from tree_sitter import Language, Parser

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
