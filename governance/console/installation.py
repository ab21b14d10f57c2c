from typing import Any

from django import forms
from django.conf import settings
from django.contrib import messages
from django.urls import path

from governance.audit.log import save_changes
from governance.console.base import FormPage
from governance.events import Event
from governance.installation import Installation


class SettingsForm(forms.ModelForm[Installation]):
    class Meta:
        model = Installation
        fields = Installation.FIELDS
        widgets = {"nightly_at": forms.TimeInput({"type": "time"}, "%H:%M")}


class SettingsPage(FormPage):
    title = "Settings"
    form_class = SettingsForm

    def get_form_kwargs(self) -> dict[str, Any]:
        return {**super().get_form_kwargs(), "instance": Installation.load()}

    def perform(self, form: SettingsForm) -> str:
        save_changes(self.actor, Event.SETTINGS_UPDATE, form.instance, form.cleaned_data)
        messages.success(self.request, "Saved.")
        if form.instance.digest_recipients and not settings.EMAIL_URL:
            messages.warning(self.request, "No email is sent until MODGATE_EMAIL_URL names a mail server.")
        return self.request.path


urlpatterns = [path("settings/", SettingsPage.as_view(), name="settings")]
