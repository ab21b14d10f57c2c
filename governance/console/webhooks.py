from functools import cached_property
from typing import Any

import django_tables2 as tables
from django import forms
from django.contrib import messages
from django.db.models import QuerySet
from django.http import HttpResponse
from django.shortcuts import get_object_or_404
from django.template.defaultfilters import pluralize
from django.urls import path, reverse
from django.utils.html import format_html

from governance.accounts.roles import ADMINS
from governance.console.base import Action, BadgeColumn, ConsoleView, FormPage, ListPage, Table, TimeColumn
from governance.console.labels import badge
from governance.console.tables import ButtonColumn
from governance.webhooks import subscriptions
from governance.webhooks.filters import DeliveryFilter, WebhookFilter
from governance.webhooks.models import Delivery, Webhook

FAILED = Delivery.State.FAILED


class WebhookTable(Table):
    name = tables.Column(linkify=True)
    host = tables.Column()
    format = tables.Column()
    events = tables.Column()
    is_active = tables.BooleanColumn(verbose_name="Active", yesno="Yes,No")
    failure = tables.Column("Problem")

    def render_failure(self, value: str) -> str:
        return format_html("{} {}", badge("failing", "bad"), value)

    def value_failure(self, value: str) -> str:
        return value


class DeliveryTable(Table):
    created_at = TimeColumn("When")
    event = tables.Column()
    state = BadgeColumn()
    attempts = tables.Column()
    answer = tables.Column("Last answer")
    resend = ButtonColumn(
        "{% if record.answer and record.state != 'delivered' %}{% url 'delivery-resend' record.pk as url %}"
        "{% post_button url 'Resend' 'btn-sm' %}{% endif %}"
    )


class WebhookForm(forms.ModelForm[Webhook]):
    url = forms.CharField(label="Address", help_text="Stored encrypted, and never shown again.")
    auth_header = forms.CharField(label="Authorisation header", max_length=100, required=False, initial="Authorization")
    # Not called `auth_secret`, or the form would take the stored text as its initial value.
    auth_value = forms.CharField(
        label="Header value",
        required=False,
        widget=forms.PasswordInput({"autocomplete": "new-password"}),
        help_text="If the receiver wants one, such as: Splunk TOKEN. Stored encrypted, and never shown again.",
    )

    class Meta:
        model = Webhook
        fields = ["name", "url", "format", "events", "auth_header", "auth_value", "is_active"]

    def changes(self) -> dict[str, Any]:
        changes = dict(self.cleaned_data)
        value, forget = changes.pop("auth_value"), changes.pop("forget_auth", False)
        if not changes["auth_header"]:
            del changes["auth_header"]
        return changes | ({"auth_secret": value} if value or forget else {})


class EditWebhookForm(WebhookForm):
    url = forms.CharField(label="Address", required=False, help_text="Leave empty to keep the stored one.")
    forget_auth = forms.BooleanField(label="Remove the stored header value", required=False)

    def __init__(self, **arguments: Any) -> None:
        super().__init__(**arguments)
        if self.instance.has_auth:
            self.fields["auth_value"].help_text = "Leave empty to keep the stored one."
        else:
            del self.fields["forget_auth"]


class WebhooksPage(ListPage):
    title = "Webhooks"
    queryset = Webhook.objects.with_failure()
    table_class = WebhookTable
    filterset_class = WebhookFilter
    buttons = [("Add a webhook", "webhook-add")]
    empty = "No webhooks yet. Add one to hear of new releases and revocations in Slack or your own tools."
    read_roles = ADMINS


class NewWebhookPage(FormPage):
    title = "Add a webhook"
    form_class = WebhookForm

    def perform(self, form: WebhookForm) -> HttpResponse:
        webhook, secret = subscriptions.add(self.actor, form.changes())
        explanation = "Each request is signed with this secret."
        return self.show_secret(webhook.name, explanation, secret, webhook.get_absolute_url())


class OneWebhook(ConsoleView):
    read_roles = ADMINS

    @cached_property
    def webhook(self) -> Webhook:
        return get_object_or_404(Webhook.objects.with_failure(), pk=self.kwargs["pk"])

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        return super().get_context_data(title=self.webhook.name, subtitle=self.webhook.host, **kwargs)


class WebhookPage(OneWebhook, ListPage):
    template_name = "governance/webhook.html"
    title = "Deliveries"
    table_class = DeliveryTable
    filterset_class = DeliveryFilter
    empty = "Nothing has been sent yet."

    def get_queryset(self) -> QuerySet[Delivery]:
        return self.webhook.deliveries.defer("body")

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        return super().get_context_data(failed=self.webhook.deliveries.filter(state=FAILED).count(), **kwargs)


class EditWebhookPage(OneWebhook, FormPage):
    form_class = EditWebhookForm

    def get_form_kwargs(self) -> dict[str, Any]:
        return {**super().get_form_kwargs(), "instance": self.webhook}

    def perform(self, form: WebhookForm) -> str:
        subscriptions.update(self.actor, self.webhook, form.changes())
        return self.webhook.get_absolute_url()


class PingWebhook(OneWebhook, Action):
    def perform(self) -> None:
        subscriptions.ping(self.webhook)
        messages.success(self.request, "A test event is on its way.")


class ResendFailed(OneWebhook, Action):
    def perform(self) -> None:
        count = subscriptions.resend(self.actor, self.webhook, self.webhook.deliveries.filter(state=FAILED))
        messages.success(self.request, f"{count} {pluralize(count, 'delivery is,deliveries are')} being sent again.")


class ResendDelivery(Action):
    def perform(self) -> str:
        webhook = get_object_or_404(Webhook, deliveries=self.kwargs["pk"])
        subscriptions.resend(self.actor, webhook, webhook.deliveries.filter(pk=self.kwargs["pk"]))
        messages.success(self.request, "It is being sent again.")
        return webhook.get_absolute_url()


class RemoveWebhook(OneWebhook, Action):
    def perform(self) -> str:
        subscriptions.remove(self.actor, self.webhook)
        return reverse("webhooks")


urlpatterns = [
    path("webhooks/", WebhooksPage.as_view(), name="webhooks"),
    path("webhooks/add/", NewWebhookPage.as_view(), name="webhook-add"),
    path("webhooks/<int:pk>/", WebhookPage.as_view(), name="webhook"),
    path("webhooks/<int:pk>/edit/", EditWebhookPage.as_view(), name="webhook-edit"),
    path("webhooks/<int:pk>/ping/", PingWebhook.as_view(), name="webhook-ping"),
    path("webhooks/<int:pk>/remove/", RemoveWebhook.as_view(), name="webhook-remove"),
    path("webhooks/<int:pk>/resend/", ResendFailed.as_view(), name="webhook-resend"),
    path("webhooks/deliveries/<int:pk>/resend/", ResendDelivery.as_view(), name="delivery-resend"),
]
