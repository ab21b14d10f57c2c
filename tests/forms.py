"""Filling in a page's forms and sending them, as a browser without JavaScript does."""

from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from html.parser import HTMLParser
from threading import Barrier
from urllib.parse import urljoin

from django.db import connection
from django.test import Client


class Form:
    def __init__(self, client, page, action):
        self.client, self.page, self.action = client, page, urljoin(page, action)
        self.values, self.buttons = {}, {}

    def send(self, button=None, follow=True, **typed):
        """A value of None clears a checkbox."""
        values = {**self.values, **self.buttons.get(button, {}), **typed}
        values = {name: value for name, value in values.items() if value is not None}
        return self.client.post(
            self.action, values, follow=follow, headers={"Referer": f"http://testserver{self.page}"}
        )


class _Forms(HTMLParser):
    def __init__(self, client, page):
        super().__init__()
        self.client, self.page, self.forms, self.open, self.text = client, page, [], {}, ""

    def handle_starttag(self, tag, attributes):
        found = dict(attributes)
        if tag == "form":
            self.forms.append(Form(self.client, self.page, found.get("action", "")))
        elif tag in ("textarea", "select", "button"):
            self.open, self.text = found, ""
        elif tag == "option" and ("selected" in found or self.open["name"] not in self.forms[-1].values):
            self.forms[-1].values[self.open["name"]] = found["value"]
        elif tag == "input" and "name" in found and "disabled" not in found:
            if found.get("type") not in ("checkbox", "radio", "file"):
                self.forms[-1].values[found["name"]] = found.get("value", "")
            elif "checked" in found:
                self.forms[-1].values[found["name"]] = found.get("value", "on")

    def handle_data(self, data):
        self.text += data

    def handle_endtag(self, tag):
        if tag == "textarea":
            self.forms[-1].values[self.open["name"]] = self.text.removeprefix("\n").replace("\n", "\r\n")
        elif tag == "button" and self.forms and self.open.get("type") != "button":
            sent = {self.open["name"]: self.open.get("value", "")} if "name" in self.open else {}
            self.forms[-1].buttons[self.text.strip()] = sent


def forms_in(response):
    parser = _Forms(response.client, response.wsgi_request.get_full_path())
    parser.feed(response.text)
    return parser.forms


def form_in(response, button):
    return next(form for form in forms_in(response) if button in form.buttons)


def open_form(client, page, button):
    """The first form on the page that has this button."""
    return form_in(client.get(page), button)


def at_once(*sendings):
    """Send each `(form, typed)` from a thread of its own, at the same moment. Needs `transactional_db`."""
    start = Barrier(len(sendings))

    def send(form, typed):
        twin = Form(Client(), form.page, form.action)
        twin.client.raise_request_exception = form.client.raise_request_exception
        twin.values, twin.buttons, twin.client.cookies = form.values, form.buttons, deepcopy(form.client.cookies)
        try:
            start.wait()
            return twin.send(**typed)
        finally:
            connection.close()

    with ThreadPoolExecutor(len(sendings)) as pool:
        return list(pool.map(lambda sending: send(*sending), sendings))
