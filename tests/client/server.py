"""Steps on a throwaway host that is enrolled with a real server."""


def sync(host):
    host.root.run("modgate-agent", "sync")


def install(account, *names):
    """Install approved plugins as someone who has started the client before."""
    account.run("claude", "-p", "hi")
    for name in names:
        account.run("claude", "plugin", "install", f"{name}@approved")
