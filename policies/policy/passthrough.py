"""Which further managed settings a policy may carry."""

import math
import re
import unicodedata
from typing import Any

from rest_framework.exceptions import ValidationError

MAX_DEPTH = 16
MAX_SAFE_INTEGER = 2**53

_LOAD_ORDER = "Modgate writes the load order, so that sec-default is always in it. Use `{}`."
_SEC_DEFAULT = "This is an option of sec-default, which `mode` sets."
# Keys that the compiler writes, their aliases, and keys that would replace what it wrote.
_OWNED = {
    "prependPlugins": _LOAD_ORDER.format("prepend"),
    "appendPlugins": _LOAD_ORDER.format("append"),
    "enabledPlugins": "Use `required` and `blocked`.",
    "pluginConfigs": "Use `options`.",
    "extraKnownMarketplaces": "Use `marketplaces`.",
    "additionalMarketplaces": "Use `marketplaces`.",
    "strictKnownMarketplaces": "Use `allowed_marketplaces`.",
    "allowedMarketplaces": "Use `allowed_marketplaces`.",
    "disableSideloadFlags": "Use `allow_sideloading`.",
    "requiredMinimumVersion": "Use `minimum_version`.",
    "allowManagedModsOnly": _SEC_DEFAULT,
    "allowModsToOverrideDenyRules": _SEC_DEFAULT,
    "policyHelper": "A helper's output would replace the whole policy.",
    "__proto__": "It is no setting.",
}
# Characters that PostgreSQL, a property list or UTF-8 cannot store.
_UNSTORABLE = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def _skeleton(key: str) -> str:
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", key)).casefold()


_ADVICE = {_skeleton(key): advice for key, advice in _OWNED.items()}


def refuse_owned_keys(settings: dict[str, Any]) -> None:
    problems = [f"{key} cannot be passed through. {advice}" for key in settings if (advice := _owned(key))]
    if problems:
        raise ValidationError(problems)


def without_owned_keys(settings: dict[str, Any]) -> dict[str, Any]:
    """The settings without the keys that Modgate writes. A stored revision may be older than an entry in `_OWNED`."""
    return {key: value for key, value in settings.items() if not _owned(key)}


def _owned(key: str) -> str | None:
    return _ADVICE.get(_skeleton(key.partition(".")[0])) or _ADVICE.get(_skeleton(key))


def refuse_unportable(value: Any, path: str = "", depth: int = 0) -> None:
    """Accept only values that mean the same in JSON, a property list and the registry."""
    where = path or "This"
    if depth > MAX_DEPTH:
        raise ValidationError(f"{where} nests deeper than {MAX_DEPTH} levels.")
    if isinstance(value, dict):
        for key, item in value.items():
            if not isinstance(key, str) or _UNSTORABLE.search(key):
                raise ValidationError(f"{where} has the key {key!a}, which is not plain text.")
            refuse_unportable(item, f"{path}.{key}" if path else key, depth + 1)
    elif isinstance(value, list):
        for index, item in enumerate(value):
            refuse_unportable(item, f"{path}[{index}]", depth + 1)
    elif isinstance(value, str):
        if _UNSTORABLE.search(value):
            raise ValidationError(f"{where} holds a control character.")
    elif value is None:
        raise ValidationError(f"{where} is null, which makes the client drop the whole setting. Leave it out.")
    elif not isinstance(value, int | float):
        raise ValidationError(f"{where} is not a JSON value.")
    elif abs(value) > MAX_SAFE_INTEGER or not math.isfinite(value):
        raise ValidationError(f"{where} is not a number that the client can read exactly.")
