"""plugin.json: whether the client would take it, and the keys that belong to no other part."""

from collections.abc import Callable

from scanner.documents import listed, mapping, stamp, string
from scanner.packaging.entries import MANIFEST
from scanner.packaging.repository import inside
from scanner.report import ANYTHING, Kind
from scanner.survey import Place, Survey

DESCRIPTIVE = {
    *("$schema", "name", "displayName", "version", "description", "author", "homepage", "repository", "license"),
    *("keywords", "category", "tags", "icon", "metadata", "engines", "types", "bugs", "contributors", "funding"),
    *("documentationUrl", "supportUrl", "privacyPolicyUrl", "termsOfServiceUrl"),
}
READ_AS_PARTS = {
    *("hooks", "mcpServers", "lspServers", "monitors", "skills", "commands", "agents", "outputStyles", "themes"),
    *("workflows", "settings", "userConfig", "dependencies", "network", "experimental"),
}
SHAPES: dict[str, tuple[type, str]] = {
    **dict.fromkeys(("version", "description", "homepage", "repository", "license", "types"), (str, "a string")),
    **dict.fromkeys(("author", "userConfig", "settings"), (dict, "an object")),
    **dict.fromkeys(("keywords", "dependencies", "channels"), (list, "a list")),
}


def read(survey: Survey) -> None:
    if MANIFEST not in survey.files:
        survey.invalid(f"There is no {MANIFEST}.")
    if not (document := survey.document(MANIFEST, vital=True)):
        return
    manifest = survey.manifest = mapping(document.value)
    name = string(manifest.get("name"))
    if name.split() != [name] or not name.isprintable() or "/" in name or "\\" in name:
        survey.invalid('"name" must be a string without spaces or slashes.', *survey.in_manifest("name"))
    for key, value in manifest.items():
        if key in SHAPES and not isinstance(value, SHAPES[key][0]):
            survey.invalid(f'"{key}" must be {SHAPES[key][1]}.', *survey.in_manifest(key))
    if (types := string(manifest.get("types"))) and inside("", types) not in survey.files:
        survey.invalid(f'"types" names {types}, which is not a file of the plugin.', *survey.in_manifest(types))
    options = mapping(manifest.get("userConfig"))
    for key, option in options.items():
        if not {"type", "title", "description"} <= mapping(option).keys():
            survey.invalid(f"The option {key} needs a type, a title and a description.", *survey.in_manifest(key))
    survey.options = {key: option["default"] for key, option in options.items() if "default" in mapping(option)}

    for dependency in listed(manifest.get("dependencies")):
        plugin = dependency_name(dependency)
        place = survey.in_manifest("dependencies")
        if not plugin:
            survey.invalid("A dependency must name a plugin.", *place)
        survey.add(Kind.PLUGIN, plugin, place, f"Installs the plugin {plugin} too.", content=stamp(dependency))
    add_declared_hosts(survey, manifest, survey.in_manifest, "The plugin")
    # An unknown key is listed, since a newer client may act on it.
    for key, value in (manifest | mapping(manifest.get("experimental"))).items():
        if key not in DESCRIPTIVE and key not in READ_AS_PARTS:
            sentence = f'The manifest sets "{key}".'
            if key == "channels":
                sentence = "Lets its MCP servers push messages into the session."
            survey.add(Kind.SETTING, key, survey.in_manifest(key), sentence, content=stamp(value))


def declared(survey: Survey, key: str) -> list[object]:
    """What the manifest gives for a key that may also stand under `experimental`."""
    return listed(survey.manifest.get(key)) + listed(mapping(survey.manifest.get("experimental")).get(key))


def dependency_name(dependency: object) -> str:
    fields = mapping(dependency)
    name = string(dependency) or string(fields.get("name"))
    if marketplace := string(fields.get("marketplace")):
        return f"{name}@{marketplace}"
    return name.partition("@^")[0]


def add_declared_hosts(survey: Survey, fields: dict[str, object], place: Callable[[str], Place], who: str) -> None:
    for host in map(str, listed(mapping(fields.get("network")).get("hosts"))):
        sentence = f"{who} says that it talks to {host}; the client does not enforce this."
        survey.add(Kind.HOST, host.lower(), place(host), sentence, open_ended=ANYTHING in host)
