"""Where the client looks for managed settings."""

MAIN_FILE = "managed-settings.json"
DROP_IN_FOLDER = "managed-settings.d"
PREFERENCES_FOLDER = "/Library/Managed Preferences"
PREFERENCES_DOMAIN = "com.anthropic.claudecode"
REGISTRY_KEY = r"SOFTWARE\Policies\ClaudeCode"
