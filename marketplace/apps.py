from importlib import import_module

from django.apps import AppConfig

# Importing these registers their jobs and signal receivers.
REGISTERING = ("decisions.intake", "decisions.tasks", "requests.answers", "releases.retention", "sources.tasks")


class MarketplaceConfig(AppConfig):
    name = "marketplace"

    def ready(self) -> None:
        for module in REGISTERING:
            import_module(f"{self.name}.{module}")
