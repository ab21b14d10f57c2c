from agent.protocol.bundle import INSTALL_DIR
from agent.settings.lint import lint


def lint_bundle(bundle):
    """As `lint`, also checking the settings against the catalogs that the bundle carries."""
    return lint(bundle.settings, lambda path: bundle.files.get(path.removeprefix(f"{INSTALL_DIR}/")))
