import pytest


@pytest.fixture
def call(api, admin):
    client = api(admin)

    def request(method, path, expect=200, **body):
        response = getattr(client, method)(f"/api/v1/{path}", body or None, format="json")
        assert response.status_code == expect, response.content
        return response.json() if response.content else None

    return request


@pytest.fixture
def browser(console, admin):
    return console(admin)
