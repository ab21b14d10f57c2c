"""Paths where a write makes something else run code later."""

STARTUP_FILES = (
    *("/.bashrc", "/.bash_profile", "/.profile", "/.zshrc", "/.zshenv", "/.zprofile", "/config.fish", "/.gitconfig"),
    *("/.git/config", "/.claude/settings.json", "/.claude/settings.local.json", "/.claude.json", "/.mcp.json"),
    *("/.bash_login", "/.zlogin", "/.ssh/authorized_keys", "/.ssh/config", "/etc/crontab", "_profile.ps1"),
)
STARTUP_FOLDERS = (
    *("/.git/hooks/", "/launchagents/", "/launchdaemons/", "/.config/autostart/", "/systemd/user/", "/etc/cron."),
    *("/etc/claude-code/", "/programs/startup/"),
)


def is_startup_file(path: str) -> bool:
    """Whether writing here makes something else run code later."""
    path = f"/{path.lower()}"
    return path.endswith(STARTUP_FILES) or any(folder in path for folder in STARTUP_FOLDERS)
