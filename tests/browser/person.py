"""Someone at a real browser. Each page that they reach is checked for errors and for accessibility."""

import re

from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from policies.verification.waiting import wait_for

PASSWORD = "a long enough phrase"
expect.set_options(timeout=30_000)


class Person:
    def __init__(self, browser, service, **screen):
        self.service, self.errors = service, []
        self.page = browser.new_page(base_url=service.url, **{"viewport": {"width": 1360, "height": 900}, **screen})
        self.page.on("console", lambda message: message.type == "error" and self.errors.append(message.text))
        self.page.on("pageerror", lambda error: self.errors.append(str(error)))
        self.page.on("dialog", lambda dialog: dialog.accept())
        self.page.on("request", lambda sent: sent.url.startswith(service.url) or self.errors.append(sent.url))

    def check(self):
        """A breach of the content security policy is a console error."""
        self.page.wait_for_load_state()
        serious = [
            (found["id"], [node["html"] for node in found["nodes"][:3]])
            for found in Axe()
            .run(self.page, options={"resultTypes": ["violations"], "preload": False})
            .response["violations"]
            if found["impact"] in ("serious", "critical")
        ]
        assert not serious + self.errors, self.page.url
        assert self.page.evaluate("document.documentElement.scrollWidth <= innerWidth"), f"{self.page.url} is too wide"

    def visit(self, address):
        assert self.page.goto(address).ok
        self.check()

    def follow(self, name):
        self._leave_by(self.page.get_by_role("link", name=name).first)

    def press(self, name, status=200):
        self._leave_by(self.page.get_by_role("button", name=name, exact=True), status)

    def _leave_by(self, control, status=200):
        with self.page.expect_navigation() as arrival:
            control.click()
        self.page.wait_for_load_state()
        if status != 200:
            assert arrival.value.status == status
            self.errors[:] = [error for error in self.errors if f"status of {status}" not in error]
        self.check()

    def fill(self, label, text):
        self.page.get_by_label(label, exact=True).fill(text)

    def unfold(self, summary):
        self.page.locator("summary", has_text=summary).first.click()

    def sees(self, text):
        expect(self.page.locator("main")).to_contain_text(text, use_inner_text=True)

    def copyable(self):
        return self.page.locator(".copyable code").first.inner_text()

    def become_first_admin(self):
        self.visit(wait_for(lambda: re.search(r"http\S+/setup/\S+", self.service.log()), 30, "the link")[0])
        self.fill("User name", "admin")
        self.choose_password()

    def sign_in(self, name):
        self.page.locator("[name=login]").fill(name)
        self.fill("Password", PASSWORD)
        self.press("Sign in")

    def choose_password(self):
        self.fill("Password", PASSWORD)
        self.fill("Password again", PASSWORD)
        self._leave_by(self.page.locator("form button"))
