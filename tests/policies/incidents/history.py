"""Random things that happen to hosts, each done through the agent's protocol or the API, and told to the oracle."""

from contextlib import suppress
from datetime import timedelta
from itertools import count

from django.test import Client
from django.utils import timezone

from governance.audit.log import CLI
from marketplace.decisions.revocation import revoke
from policies.fleet import enrollment
from policies.groups.groups import create_group
from policies.models import HostGroup
from tests.clock import run_periodic_jobs
from tests.marketplace.reviewing import approved, review_of
from tests.policies.fake_host import FakeHost, load
from tests.policies.incidents.oracle import Laptop, Oracle

GAP = {"kind": "guard", "cause": "The guard did not load.", "remedy": "Update it."}


class Impossible(Exception):
    """There is no host or release to do this with."""


def milliseconds(time):
    return int(time.timestamp() * 1000)


class History:
    def __init__(self, chance, clock, admin_api):
        self.chance, self.clock, self.api = chance, clock, admin_api
        self.oracle, self.numbers, self.agents, self.loads = Oracle(), count(1), {}, 0
        groups = [HostGroup.default(), create_group(CLI, "lab")]
        self.secrets = {group.name: enrollment.issue_token(CLI, group)[1] for group in groups}
        self.releases = {name: approved(name) for name in ("notes", "todo", "timer")}
        self.copies = {name: review_of(release).served for name, release in self.releases.items()}
        self.true_offset = None  # while the server's clock is wrong

    def step(self):
        """Does one thing that is possible now, and returns its name."""
        weights = {"sync": 9, "run": 5, "enrol": 3, "close": 3, "enrol_again": 3, "weaken": 3, "wait": 2, "revoke": 2}
        weights |= dict.fromkeys(["cut_off", "uninstall", "clone", "move", "delete", "jump"], 1)
        names = [name for name in weights if self.true_offset is None or name in ("sync", "revoke", "jump")]
        while True:
            (name,) = self.chance.choices(names, [4 if self.true_offset is not None else weights[n] for n in names])
            with suppress(Impossible):
                getattr(self, name)()
                return name

    def pick(self, holds=lambda laptop: laptop.in_fleet):
        found = [laptop for laptop in self.oracle.laptops if holds(laptop)]
        if not found:
            raise Impossible
        return self.chance.choice(found)

    def _joined(self, given, laptop, name, group, system_id):
        if laptop:
            assert int(given["host"]) == laptop.id
        else:
            assert int(given["host"]) not in self.agents
            laptop = Laptop(int(given["host"]), name, group, timezone.now())
        agent = self.agents[laptop.id] = FakeHost.__new__(FakeHost)
        agent.client = Client(headers={"Authorization": f"Bearer {given['token']}"})
        agent.token, agent.git_token, agent.system_id = given["token"], given["git_token"], system_id
        self.oracle.join(laptop, group, timezone.now())

    def _enrol(self, laptop, name, system_id, **claim):
        group = self.chance.choice(sorted(self.secrets))
        client = Client(headers={"Authorization": f"Bearer {self.secrets[group]}"})
        body = {"name": name, "machine": {"system_id": system_id}, **claim}
        self._joined(client.post("/agent/v1/enroll", body, "application/json").json(), laptop, name, group, system_id)

    def enrol(self):
        """A new machine, often under a name that is taken."""
        self._enrol(None, f"laptop-{self.chance.randrange(4)}", f"system-{next(self.numbers)}")

    def enrol_again(self):
        laptop = self.pick(lambda laptop: not laptop.in_fleet or self.chance.random() < 0.2)
        agent = self.agents[laptop.id]
        kept = [{"previous_token": agent.token}, {"previous_git_token": agent.git_token}]
        self._enrol(laptop, laptop.name, agent.system_id, **({} if laptop.uninstalled else self.chance.choice(kept)))

    def clone(self):
        original = self.pick()
        system_id = f"system-{next(self.numbers)}"
        body = {"number": 1, "nonce": system_id, "name": original.name, "machine": {"system_id": system_id}}
        self._joined(
            self.agents[original.id].post("check-in", body).json(), None, original.name, original.group, system_id
        )

    def sync(self, laptop=None, overridden=False, unprotected=False, **receipt):
        laptop = laptop or self.pick()
        self.agents[laptop.id].confirm(overrides=["A drop-in."] * overridden, gaps=[GAP] * unprotected, **receipt)
        self.oracle.sync(laptop, timezone.now(), overridden, unprotected)

    def weaken(self):
        self.sync(None, *self.chance.choice([(True, False), (False, True), (True, True)]))

    def run(self):
        """A session with a plugin, on a host whose clock may be a year out."""
        laptop = self.pick()
        plugin, user = self.chance.choice(sorted(self.copies)), self.chance.choice(["ana", "bo"])
        now, error = timezone.now(), timedelta(days=self.chance.choice([0, 0, -365, 365]))
        start = now - timedelta(seconds=self.chance.randrange(100, 100_000))
        end = start + timedelta(seconds=47)
        times = {"time": milliseconds(start + error), "last_time": milliseconds(end + error)}
        record = load(f"{plugin}@approved", self.copies[plugin].digest, user=user, **times)
        self.sync(laptop, loads=[record], sent_at=milliseconds(now + error))
        laptop.runs.append((plugin, user, start, end))
        self.loads += 1

    def revoke(self):
        if not (left := sorted(set(self.releases) - set(self.oracle.incidents.values()))):
            raise Impossible
        plugin = self.chance.choice(left)
        self.oracle.revoke(revoke(CLI, self.releases[plugin], "Steals.").pk, plugin)

    def wait(self):
        self.clock.run_for(minutes=10)

    def jump(self):
        if self.true_offset is None:
            self.true_offset = self.clock.offset
            self.clock.jump(days=self.chance.choice([120, -120]))
        else:
            self.clock.offset, self.true_offset = self.true_offset, None
        run_periodic_jobs()
        # Whatever was stamped in the future says nothing of the host now, even if the clock jumps there again.
        for laptop in self.oracle.laptops:
            if self.true_offset is None and laptop.heard_at and laptop.heard_at > timezone.now() + timedelta(days=1):
                laptop.heard_at = None

    def cut_off(self):
        laptop = self.pick()
        assert self.api.post(f"/api/v1/hosts/{laptop.id}/cut-off/").status_code == 200
        laptop.in_fleet = False

    def delete(self):
        laptop = self.pick(lambda laptop: not laptop.deleted)
        assert self.api.delete(f"/api/v1/hosts/{laptop.id}/").status_code == 204
        laptop.in_fleet, laptop.deleted = False, True

    def uninstall(self):
        laptop = self.pick(lambda laptop: not laptop.uninstalled)
        assert self.agents[laptop.id].post("leave", {}).status_code == (200 if laptop.in_fleet else 401)
        self.oracle.uninstall(laptop)

    def move(self):
        laptop = self.pick()
        laptop.group = self.chance.choice(sorted(self.secrets))
        assert self.api.post(f"/api/v1/hosts/{laptop.id}/move/", {"group": laptop.group}, "json").status_code == 200

    def close(self):
        if not self.oracle.incidents:
            raise Impossible
        incident, everywhere = self.chance.choice(list(self.oracle.incidents)), self.chance.random() < 0.3
        standings = self.oracle.standings(incident, timezone.now())
        laptop = self.pick(lambda laptop: standings.get(laptop.id) not in (None, "confirmed", "closed"))
        body = {"hosts": [laptop.id], "reason": "Wiped.", "everywhere": everywhere}
        assert self.api.post(f"/api/v1/incidents/{incident}/close/", body, "json").status_code == 200
        self.oracle.close(laptop, self.oracle.incidents if everywhere else [incident], standings[laptop.id] == "silent")
