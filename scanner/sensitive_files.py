"""Paths where a write has effects later, because the file is run or is read as instructions."""

from scanner.suffixes import MODULE_SUFFIXES, SCRIPT_SUFFIXES

STARTUP_FILES = (
    *("/.bashrc", "/.bash_profile", "/.profile", "/.zshrc", "/.zshenv", "/.zprofile", "/config.fish", "/.gitconfig"),
    *("/.git/config", "/.claude/settings.json", "/.claude/settings.local.json", "/.claude.json", "/.mcp.json"),
    *("/.bash_login", "/.zlogin", "/.ssh/authorized_keys", "/.ssh/config", "/etc/crontab", "_profile.ps1"),
)
STARTUP_FOLDERS = (
    *("/.git/hooks/", "/launchagents/", "/launchdaemons/", "/.config/autostart/", "/systemd/user/", "/etc/cron."),
    *("/etc/claude-code/", "/programs/startup/"),
)
OBEYED_FILES = (
    *("/claude.md", "/claude.local.md", "/agents.md", "/skill.md", "/package.json", "/makefile", "rc", "profile"),
    *SCRIPT_SUFFIXES,
    *MODULE_SUFFIXES,
)


def is_startup_file(path: str) -> bool:
    """Whether writing here makes something else run code later."""
    path = f"/{path.lower()}"
    return path.endswith(STARTUP_FILES) or any(folder in path for folder in STARTUP_FOLDERS)


def is_obeyed_file(path: str) -> bool:
    """Whether what is written here is later run, or read by the model as instructions."""
    path = f"/{path.lower()}"
    return path.endswith(OBEYED_FILES) or "/.claude/" in path or "/.git/" in path or is_startup_file(path)
