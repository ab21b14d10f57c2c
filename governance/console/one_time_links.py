"""The pages that a one-time link opens, before anyone is signed in."""

from functools import partial
from typing import Any

from allauth.account.utils import perform_login
from django import forms
from django.contrib.auth.password_validation import validate_password
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.http.response import HttpResponseBase
from django.urls import path
from django.views.generic import FormView

from governance.accounts import links
from governance.accounts.models import User
from governance.console.once import once
from governance.errors import Invalid, Refused

_NEW_PASSWORD = forms.PasswordInput({"autocomplete": "new-password"})


class PasswordForm(forms.Form):
    password = forms.CharField(
        widget=_NEW_PASSWORD, strip=False, validators=[validate_password], help_text="At least 12 characters."
    )
    again = forms.CharField(label="Password again", widget=_NEW_PASSWORD, strip=False)

    def clean_again(self) -> None:
        if self.data.get("password") != self.cleaned_data["again"]:
            raise forms.ValidationError("The two passwords differ.")


class FirstAdminForm(PasswordForm):
    username = forms.CharField(label="User name", widget=forms.TextInput({"autocomplete": "username"}))
    field_order = ["username"]


class LinkPage(FormView[PasswordForm]):
    template_name = "console/choose_password.html"
    http_method_names = ["get", "head", "post"]

    def check_link(self) -> None:
        raise NotImplementedError

    def perform(self, data: dict[str, Any]) -> User:
        raise NotImplementedError

    def dispatch(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
        try:
            return once(request, partial(self._open, request, *args, **kwargs))
        except Refused as error:
            raise PermissionDenied(str(error)) from error

    def _open(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
        self.check_link()
        return super().dispatch(request, *args, **kwargs)

    def form_valid(self, form: PasswordForm) -> HttpResponse:
        try:
            user = self.perform(form.cleaned_data)
        except Refused as error:
            # Of the account's fields, the form has only the user name.
            form.add_error(None, error.sentences(lambda _: "User name") if isinstance(error, Invalid) else str(error))
            return self.form_invalid(form)
        response: HttpResponse = perform_login(self.request, user)  # asks for their second factor, if they have one
        return response


class FirstAdminPage(LinkPage):
    form_class = FirstAdminForm
    extra_context = {"title": "Create the first admin", "submit_label": "Create admin"}

    def check_link(self) -> None:
        links.check_first_admin_link(self.kwargs["token"])

    def perform(self, data: dict[str, Any]) -> User:
        return links.create_first_admin(self.kwargs["token"], data["username"], data["password"])


class SetPasswordPage(LinkPage):
    form_class = PasswordForm

    def check_link(self) -> None:
        user = links.check_password_link(self.kwargs["pk"], self.kwargs["token"])
        self.extra_context = {"title": f"Choose a password for {user}", "submit_label": "Save and sign in"}

    def perform(self, data: dict[str, Any]) -> User:
        return links.set_password(self.kwargs["pk"], self.kwargs["token"], data["password"])


urlpatterns = [
    path("setup/<token>/", FirstAdminPage.as_view(), name="setup"),
    path("welcome/<int:pk>/<token>/", SetPasswordPage.as_view(), name="set-password"),
]
