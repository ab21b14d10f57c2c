"""Says why a policy that is in place is not in force, and what to do about it. Any gap makes the host unprotected."""

from collections.abc import Iterator
from typing import NamedTuple

from agent.host.inventory import Client
from agent.host.session_reports import Run
from agent.host.sessions import AWAY_MS, MINUTE, History
from agent.json_values import section
from agent.settings.merge import Settings
from agent.settings.versions import parse_version

# Older clients do not ask the guard about plugins that have no module.
_FIRST_TO_SHOW_EVERY_PLUGIN = (2, 1, 358)
_CLEARS = "This clears at their next good session."


class Gap(NamedTuple):
    kind: str
    cause: str
    remedy: str


def session_gaps(history: History, policy: Settings, now: int) -> Iterator[Gap]:
    """What went wrong in each user's last session."""
    for item in {item.folder: item for item in history.unguarded.values() if item.certain_from <= now}.values():
        client = f"Claude Code {item.client_version}".strip()
        yield Gap(
            "guard-absent",
            f"{_who(item.user)} had a session in {client} in which the guard did not run, so nothing checked plugins.",
            f"Run `modgate verify-client {item.client_version}`, and keep hosts off that version if it fails. If it "
            f"passes, have them run `claude --debug` and look for modgate-guard in the log. {_CLEARS}",
        )
    for run in history.latest_runs():
        if history.is_outdated(run.folder, run.started, now):
            continue
        if run.error:
            cause = f"In {_who(run.user)}'s last session the guard could not read its policy: {run.error}"
            yield Gap("guard-failed", cause, f"Run `modgate-agent sync`, which repairs its files. {_CLEARS}")
            continue
        for plugin in run.required:
            if section(policy, "enabledPlugins").get(plugin) is True and (why := _why_missing(run, plugin, now)):
                cause = f"The required plugin {plugin} did not run in {_who(run.user)}'s last session: {why[0]}."
                yield Gap("required-plugin", cause, f"{why[1]} {_CLEARS}")


def _why_missing(run: Run, plugin: str, now: int) -> tuple[str, str] | None:
    """A cause and a remedy, or None if the plugin ran."""
    verdicts = [item for item in run.plugins if item["plugin"] == plugin]
    if any(item["verdict"] == "loaded" for item in verdicts):
        return None
    if not verdicts:
        still_installing = run.is_open and now - run.started < MINUTE
        if still_installing or (parse_version(run.client_version) or ()) < _FIRST_TO_SHOW_EVERY_PLUGIN:
            return None
        return (
            "the client did not install it, or had plugins switched off",
            f"Have them run `claude plugin install {plugin}`, which shows what fails, and check their settings for "
            "disableAllHooks.",
        )
    reason, other = verdicts[-1]["reason"], verdicts[-1]["detail"]
    if reason == "shadowed":
        return (
            f"{other} has the same name and loads first",
            f"Block {other} in the policy, or have them run `claude plugin disable {other}`.",
        )
    if reason == "broken":
        return "the client could not load its module", "Approve a release that loads on this client, or drop it."
    if verdicts[-1]["verdict"] == "would-refuse":
        return None
    return (
        f"the guard refused their copy ({reason})",
        "The guard replaces an outdated copy by itself. An edited one must be uninstalled and installed again.",
    )


def version_gaps(history: History, policy: Settings, clients: list[Client], now: int) -> Iterator[Gap]:
    """Clients that the merged policy keeps from starting. Notes in `history` when each was first found so."""
    lowest, highest = (policy.get(key) for key in ("requiredMinimumVersion", "requiredMaximumVersion"))
    low, high, noticed = parse_version(lowest), parse_version(highest), {}
    for client in (*clients, *_seen_only_in_sessions(history, clients)):
        version = parse_version(client.version) or ()
        if low and version < low:
            limit, remedy = f"below the policy's minimum, {lowest}", "Update or remove it, or lower the minimum"
        elif high and version > high:
            limit, remedy = f"above the policy's maximum, {highest}", "Install an older client, or raise the maximum"
        else:
            continue
        cause = f"Claude Code {client.version} ({client.where}) is {limit}, so it does not start."
        noticed[cause] = min(history.out_of_range.get(cause, now), now)
        # An old copy that nobody uses is no gap, which shows once each of its users has started another.
        users = [run for run in history.latest_runs() if client.user in ("", run.user)]
        starts = {run.user: run.started for run in users if now - run.started < AWAY_MS}
        if not starts or min(starts.values()) < noticed[cause]:
            yield Gap("client-version", cause, f"{remedy}, which any managed settings file on the host can set.")
    history.out_of_range = noticed


def _seen_only_in_sessions(history: History, clients: list[Client]) -> Iterator[Client]:
    """Each user's last client, unless the same or a newer one was found, which has probably replaced it."""
    for user, run in {run.user: run for run in history.latest_runs()}.items():
        version = parse_version(run.client_version)
        found = [parse_version(client.version) or () for client in clients if client.user in ("", user)]
        if version and not any(other >= version for other in found):
            yield Client(run.client_version, f"in {_who(user)}'s last session", user)


def _who(user: str) -> str:
    return user or "a user"
