from typing import Any

import django_tables2 as tables
from allauth.mfa.models import Authenticator
from allauth.mfa.utils import is_mfa_enabled
from django import forms
from django.contrib import messages
from django.db.models import Exists, OuterRef
from django.http import HttpResponse
from django.shortcuts import get_object_or_404
from django.urls import path, reverse

from governance.accounts import links, people
from governance.accounts.filters import UserFilter
from governance.accounts.models import User
from governance.accounts.roles import AUDITORS, Role, Roles
from governance.accounts.sign_in import keep_this_session
from governance.console.base import Action, ConsoleView, FormPage, ListPage, Table, TimeColumn

ROLE_HELP = "Admins do everything. Reviewers decide on releases. Auditors read. Developers use the catalog."


class PeopleTable(Table):
    username = tables.Column("Name", linkify=True)
    email = tables.Column()
    role = tables.Column()
    is_active = tables.BooleanColumn(verbose_name="Active", yesno="Yes,No")
    has_mfa = tables.BooleanColumn(verbose_name="Second factor", yesno="Yes,No")
    last_login = TimeColumn("Last sign-in")


class PeoplePage(ListPage):
    title = "Users"
    subtitle = ROLE_HELP
    queryset = User.objects.annotate(has_mfa=Exists(Authenticator.objects.filter(user=OuterRef("pk"))))
    table_class = PeopleTable
    filterset_class = UserFilter
    buttons = [("Invite someone", "person-add")]
    read_roles = AUDITORS


class RoleForm(forms.Form):
    email = forms.EmailField(required=False)
    role = forms.ChoiceField(choices=Role.choices, initial=Role.DEVELOPER, help_text=ROLE_HELP)


class InviteForm(RoleForm):
    username = forms.CharField(label="User name")
    field_order = ["username"]


class PersonForm(RoleForm):
    is_active = forms.BooleanField(
        label="Active", required=False, help_text="Deactivating someone ends their password, sessions and tokens."
    )


def show_link(view: ConsoleView, user: User) -> HttpResponse:
    explanation = (
        f"Send this link to {user}. It sets their password, once, within three days. Earlier links have ended."
    )
    return view.show_secret("Password link", explanation, links.password_link(view.actor, user), reverse("people"))


class InvitePage(FormPage):
    title = "Invite someone"
    subtitle = "People who use single sign-on need no invitation."
    form_class = InviteForm
    submit_label = "Make their link"

    def perform(self, form: InviteForm) -> HttpResponse:
        return show_link(self, people.add(self.actor, form.cleaned_data))


class PersonPage(FormPage):
    template_name = "governance/person.html"
    form_class = PersonForm
    read_roles = AUDITORS

    def roles(self) -> Roles:
        return ConsoleView.roles(self)

    def get_initial(self) -> dict[str, Any]:
        self.person = get_object_or_404(User, pk=self.kwargs["pk"])
        return forms.model_to_dict(self.person, list(PersonForm.base_fields))

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        context = super().get_context_data(**kwargs)
        return {**context, "title": self.person.username, "person": self.person, "has_mfa": is_mfa_enabled(self.person)}

    def perform(self, form: PersonForm) -> str:
        person, had_link = self.person, self.person.has_password_link
        people.update(self.actor, person, form.cleaned_data)
        messages.success(self.request, f"Saved {person}.")
        if had_link and person.is_active and not person.has_password_link:
            warning = f"The password link of {person} no longer works, because their email changed. Make a new link."
            messages.warning(self.request, warning)
            return person.get_absolute_url()
        return reverse("people")


class PasswordLink(Action):
    def perform(self) -> HttpResponse:
        return show_link(self, get_object_or_404(User, pk=self.kwargs["pk"]))


class ResetMfa(Action):
    def perform(self) -> None:
        person = get_object_or_404(User, pk=self.kwargs["pk"])
        people.reset_mfa(self.actor, person)
        keep_this_session(self.request, person)
        messages.success(self.request, f"The second factor of {person} is removed, and their sessions have ended.")


class EndSessions(Action):
    def perform(self) -> None:
        person = get_object_or_404(User, pk=self.kwargs["pk"])
        people.end_sessions(self.actor, person)
        keep_this_session(self.request, person)
        messages.success(self.request, f"{person} is signed out everywhere{' else' * (person == self.actor)}.")


urlpatterns = [
    path("people/", PeoplePage.as_view(), name="people"),
    path("people/add/", InvitePage.as_view(), name="person-add"),
    path("people/<int:pk>/", PersonPage.as_view(), name="person"),
    path("people/<int:pk>/link/", PasswordLink.as_view(), name="person-link"),
    path("people/<int:pk>/reset-mfa/", ResetMfa.as_view(), name="person-reset-mfa"),
    path("people/<int:pk>/end-sessions/", EndSessions.as_view(), name="person-end-sessions"),
]
