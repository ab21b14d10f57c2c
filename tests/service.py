"""A real installation on loopback, with the steps that only tests need: git, and an agent in a folder."""

import json
from uuid import uuid4

from policies.verification import service


class Service(service.Service):
    def commit_of(self, repository, url=None):
        """The commit that a clone gets, or None if the repository is not served."""
        header, clone = f"http.extraHeader=Authorization: Bearer {self.token}", f"clones/{uuid4().hex}"
        result = self.run("git", "-c", header, "clone", f"{url or self.url}/git/{repository}.git", clone, check=False)
        assert result.returncode == 0 or "not found" in result.stderr, result.stderr
        return None if result.returncode else self.run("git", "-C", clone, "rev-parse", "HEAD").stdout.strip()

    def agent(self, *arguments, check=True):
        """The agent, keeping all its files in a folder of ours."""
        return self.run("modgate-agent", "--root", str(self.folder / "host"), *arguments, check=check)

    def enroll_agent(self, *options):
        self.agent("enroll", self.url, "--token", self.api("enrollment-tokens/", {})["token"], "--no-service", *options)

    def offered_to_agent(self):
        (catalog,) = (self.folder / "host/opt/modgate/current").glob("**/approved/.claude-plugin/marketplace.json")
        return {entry["name"] for entry in json.loads(catalog.read_text())["plugins"]}
