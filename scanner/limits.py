"""How much the scanner reads. Past any of these a plugin is `incomplete`; docs/scanner.md lists them."""

MIB = 1024 * 1024

FILES = 20_000  # files and folders in one plugin
PLUGIN_BYTES = 128 * MIB
FILE_BYTES = 64 * MIB
TEXT_BYTES = 10 * MIB  # one text file
CONFIG_BYTES = 1 * MIB  # one JSON file that declares parts of a plugin
CATALOG_BYTES = 16 * MIB  # marketplace.json, or a lockfile
SHELL_BYTES = 256 * 1024  # one shell script or command line
SCRIPT_BYTES = 5 * MIB  # one script in Python or JavaScript
PARSE_SECONDS = 5  # of processor time for one script
FRONTMATTER_BYTES = 64 * 1024
NESTING = 64  # folders, JSON, YAML and shell substitutions
WRAPPERS = 8  # `sudo env sh -c ...`
LINK_HOPS = 40
CAPABILITIES = 25_000
REPORT_BYTES = 16 * MIB
FINDINGS_PER_RULE = 1_000
REPOSITORY_FILES = 500_000  # over all plugins of one repository
REPOSITORY_BYTES = 512 * MIB


class LimitError(ValueError):
    """Its text says which limit was passed."""


def size(count: int) -> str:
    return f"{count // MIB} MiB" if count >= MIB else f"{count // 1024} KiB"


def check_file(path: str, length: int) -> None:
    if length > FILE_BYTES:
        raise LimitError(f"{path} is larger than {size(FILE_BYTES)}.")


def check_nesting(folders: int) -> None:
    if folders > NESTING:
        raise LimitError(f"Folders are nested more than {NESTING} deep.")


def check_plugin(files: int, length: int) -> None:
    if files > FILES:
        raise LimitError(f"The plugin has more than {FILES:,} files and folders.")
    if length > PLUGIN_BYTES:
        raise LimitError(f"The plugin is larger than {size(PLUGIN_BYTES)}.")
