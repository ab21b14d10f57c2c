"""What every console page builds on."""

from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any, cast

from django.contrib import messages
from django.core.exceptions import PermissionDenied, ValidationError
from django.db.models import Model, QuerySet
from django.forms import BaseForm, NullBooleanSelect, PasswordInput
from django.forms.utils import pretty_name
from django.http import HttpRequest, HttpResponse
from django.http.response import HttpResponseBase
from django.shortcuts import redirect, render
from django.utils.cache import add_never_cache_headers
from django.views.generic import FormView, TemplateView, View
from django.views.generic.base import ContextMixin
from django_filters import FilterSet
from django_filters.widgets import BooleanWidget
from django_tables2 import RequestConfig

from governance.accounts import mfa
from governance.accounts.models import User
from governance.accounts.roles import ADMINS, STAFF, Roles
from governance.console.once import once
from governance.console.spreadsheet import csv_response
from governance.console.stale_forms import resolve_conflict, seen_in
from governance.console.tables import BadgeColumn, Table, TimeColumn
from governance.console.way_back import previous_page, to_sign_in
from governance.errors import Invalid, Refused
from governance.web.failures import failure, stale_form
from governance.web.filtering import loosen
from governance.write_lock import exclusive

__all__ = ["Action", "BadgeColumn", "FormPage", "ListPage", "Page", "Table", "TimeColumn"]


class ConsoleView(ContextMixin, View):
    """Admits signed-in users with the right role, and carries out each posted form once.

    A refusal while posting is shown on the page that they came from.
    """

    read_roles: Roles = STAFF
    write_roles: Roles = ADMINS
    title = ""
    subtitle = ""
    posts_under_lock = False  # for urgent posts whose work is all under the write lock anyway: see `once`

    @property
    def actor(self) -> User:
        return cast(User, self.request.user)

    def roles(self) -> Roles:
        return self.read_roles if self.request.method in ("GET", "HEAD") else self.write_roles

    def dispatch(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponseBase:
        if not request.user.is_authenticated:
            return to_sign_in(request)
        if mfa.must_enrol(self.actor):
            messages.info(request, "Set up an authenticator app to go on.")
            return redirect("mfa_activate_totp")
        if not self.actor.has_role(self.roles()):
            raise PermissionDenied(
                f"This needs the role {' or '.join(sorted(self.roles()))}. Yours is {self.actor.role}."
            )
        try:
            response = once(request, partial(super().dispatch, request, *args, **kwargs), self.posts_under_lock)
        except Refused as error:
            messages.error(request, error.sentences(pretty_name) if isinstance(error, Invalid) else str(error))
            response = self.after_refusal(error) if request.method == "POST" else redirect("/")
        add_never_cache_headers(response)
        return response

    def http_method_not_allowed(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        detail = "This address cannot be opened in that way. Nothing was changed."
        response = failure(request, 405, "method_not_allowed", "Not a page", detail)
        response["Allow"] = ", ".join(self._allowed_methods())  # type: ignore[attr-defined]
        return response

    def back(self) -> HttpResponse:
        return redirect(previous_page(self.request))

    def after_refusal(self, error: Refused) -> HttpResponse:
        return self.back()

    def show_secret(self, title: str, explanation: str, secret: str, next_url: str) -> HttpResponse:
        """Return a page, not a redirect, so that the secret is never stored in a session or a cookie."""
        context = {"title": title, "explanation": explanation, "secret": secret, "next": next_url}
        return render(self.request, "console/secret.html", context)

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        shared = {"title": self.title, "subtitle": self.subtitle, "can_write": self.actor.has_role(self.write_roles)}
        return super().get_context_data(**{**shared, **kwargs})


def csrf_failure(request: HttpRequest, reason: str = "") -> HttpResponse:
    """Return the sign-in page to a browser whose cookies were cleared, and a refusal to any other."""
    view_class = getattr(request.resolver_match and request.resolver_match.func, "view_class", object)
    if issubclass(view_class, ConsoleView) and not request.user.is_authenticated:
        return to_sign_in(request)
    return stale_form(request)


class Page(ConsoleView, TemplateView):
    pass


class Action(ConsoleView):
    """The view that a button posts to."""

    def perform(self) -> str | HttpResponse | None:
        """Call the service. Returns where to go next, a response, or None to go back."""
        raise NotImplementedError

    def post(self, request: HttpRequest, **_: Any) -> HttpResponse:
        result = self.perform()
        return redirect(result) if isinstance(result, str) else result or self.back()


class FormPage(ConsoleView, FormView[Any]):
    """A form, shown only to those who may send it. A refusal keeps what they typed.

    If a value from `get_initial` or the form's instance has changed since the form was opened, saving is a conflict.
    """

    template_name = "console/form.html"
    http_method_names = ["get", "head", "post"]
    submit_label = "Save"

    def roles(self) -> Roles:
        return self.write_roles

    def perform(self, form: Any) -> str | HttpResponse:
        """Call the service. Returns where to go next, or a response."""
        raise NotImplementedError

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        context = super().get_context_data(**kwargs)
        form = context["form"]
        for name, field in form.fields.items():
            if isinstance(field.widget, PasswordInput) and self.request.POST.get(name):
                form[name].help_text = "Type it again: it was not saved, and a secret is never sent back to the page."
        return {"seen": seen_in(form), **context}

    def post(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        if "seen" not in request.POST:
            return super().post(request, *args, **kwargs)
        with exclusive():  # so that nothing is saved between the comparison and our own change
            form = self.get_form()
            present = seen_in(form)
            if conflict := resolve_conflict(form, request.POST["seen"]):
                messages.error(request, conflict)
                return self.render_to_response(self.get_context_data(form=form, seen=present), status=409)
            return self.form_valid(form) if form.is_valid() else self.form_invalid(form)

    def form_invalid(self, form: BaseForm) -> HttpResponse:
        # The form or the service may have set refused values on the page's own rows, such as the name that heads it.
        for row in vars(self).values():
            if isinstance(row, Model) and row.pk:
                row.refresh_from_db()
        return super().form_invalid(form)

    def form_valid(self, form: BaseForm) -> HttpResponse:
        try:
            result = self.perform(form)
        except Invalid as error:
            for name, texts in error.by_field.items():
                if name in form.fields:
                    form.add_error(name, ValidationError(texts))
                else:
                    form.add_error(None, Invalid({name: texts}).sentences(pretty_name))
            return self.form_invalid(form)
        except Refused as error:
            form.add_error(None, str(error))
            return self.form_invalid(form)
        return redirect(result) if isinstance(result, str) else result


class ListPage(Page):
    """A table that filters, sorts, pages and exports."""

    template_name = "console/list.html"
    queryset: QuerySet[Any]
    table_class: type[Table]
    filterset_class: type[FilterSet]
    buttons: Sequence[tuple[str, str]] = ()  # label and URL name, shown to `write_roles`
    empty = "Nothing here yet."
    per_page = 50

    def get_queryset(self) -> QuerySet[Any]:
        return self.queryset.all()

    def get_filter_data(self) -> Any:
        return self.request.GET

    def get_table_data(self, rows: QuerySet[Any]) -> Iterable[Any]:
        return rows

    def get(self, request: HttpRequest, *args: Any, **kwargs: Any) -> HttpResponse:
        self.filterset = self.filterset_class(self.get_filter_data(), self.get_queryset(), request=request)
        loosen(self.filterset, "icontains")
        rows = self.filterset.qs if self.filterset.is_valid() else self.filterset.queryset.none()
        self.filterset.form.order_fields(self.filterset.declared_filters)  # the search box leads
        for field in self.filterset.form.fields.values():
            if isinstance(field.widget, NullBooleanSelect | BooleanWidget):
                field.widget.choices = [("", "Any"), ("true", "Yes"), ("false", "No")]
        filtered = any(request.GET.get(name) for name in self.filterset.filters)
        empty = "Nothing matches these filters." if filtered else self.empty
        self.table = self.table_class(self.get_table_data(rows), empty_text=empty)
        RequestConfig(request, paginate=False).configure(self.table)
        if (
            request.GET.get("export") == "csv" and self.filterset.is_valid()
        ):  # a bad filter gets the page, with its error
            return cast(HttpResponse, csv_response(self.title, self.table.export_rows()))
        self.table.show_page(request.GET.get("page"), self.per_page)
        return super().get(request, *args, **kwargs)

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        return super().get_context_data(table=self.table, filter=self.filterset, **kwargs)
