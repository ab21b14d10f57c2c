"""Pages for sources."""

from typing import Any

import django_tables2 as tables
from django.contrib import messages
from django.db.models import QuerySet
from django.http import HttpResponse
from django.shortcuts import get_object_or_404
from django.urls import path, reverse
from django.utils.functional import cached_property
from django.utils.html import format_html
from django.utils.text import Truncator

from governance.accounts.roles import REVIEWERS
from governance.console.base import Action, ConsoleView, FormPage, ListPage, Page, Table, TimeColumn
from governance.console.labels import badge
from marketplace.console.plugin_lists import SourcePluginsPage, SourcePluginTable, plugins_of
from marketplace.models import Source
from marketplace.sources import push, registry, runs
from marketplace.sources.filters import SourceFilter, listed_sources
from marketplace.sources.forms import ImportForm, PushSecretForm, SourceForm, UploadForm

SHOWN = 25  # of a source's plugins, on its page
TONES: dict[str, str] = {Source.Status.OK: "good", Source.Status.PARTIAL: "wait", Source.Status.FAILED: "bad"}


def status_badge(source: Source) -> str:
    return badge(source.get_status_display().lower(), TONES.get(source.status, "plain"))


class SourceTable(Table):
    url = tables.Column(linkify=True)
    subpath = tables.Column()
    ref = tables.Column(verbose_name="Ref")
    kind = tables.Column()
    status = tables.Column()
    plugin_count = tables.Column(verbose_name="Plugins")
    checked_at = TimeColumn(verbose_name="Checked")
    changed_at = TimeColumn(verbose_name="Changed")
    messages = tables.Column(visible=False, verbose_name="Problems")

    def render_ref(self, value: str) -> str:
        return value if len(value) < 40 else f"{value[:12]}…"

    def value_ref(self, value: str) -> str:
        return value

    def render_status(self, record: Source) -> str:
        cause = Truncator(record.messages[0] if record.messages else "").chars(120)
        return format_html('{}<div class="text-secondary small">{}</div>', status_badge(record), cause)

    def value_messages(self, value: list[str]) -> str:
        return " ".join(value)

    def value_status(self, record: Source) -> str:
        return record.status


class SourceList(ListPage):
    title = "Sources"
    subtitle = "Where Modgate looks for plugins."
    table_class = SourceTable
    filterset_class = SourceFilter
    buttons = [("Upload a zip", "source-upload"), ("Import a list", "source-import"), ("Add source", "source-add")]
    empty = "No sources yet. Add a repository that holds a plugin or a marketplace."

    def get_queryset(self) -> QuerySet[Source]:
        return listed_sources().filter(removed_at=None).defer("entry")


class OneSource(ConsoleView):
    @cached_property
    def source(self) -> Source:
        return get_object_or_404(Source.objects.active(), pk=self.kwargs["pk"])


class SourcePage(Page):
    template_name = "marketplace/sources/source.html"

    def get_context_data(self, **kwargs: Any) -> dict[str, Any]:
        source = get_object_or_404(listed_sources().select_related("parent"), pk=self.kwargs["pk"])
        return super().get_context_data(
            title=source.entry_name or str(source),
            source=source,
            status=status_badge(source),
            plugins=SourcePluginTable(
                list(plugins_of(source)[:SHOWN]), orderable=False, empty_text=SourcePluginsPage.empty
            ),
            child_count=source.children.active().count(),
            events=source.events.select_related("run").order_by("-id")[:10],
            webhook_url=push.webhook_url(source),
            is_live=not source.removed_at and source.kind != Source.Kind.UPLOAD,
            can_scan=self.actor.has_role(REVIEWERS),
        )


class AddSource(FormPage):
    title = "Add a source"
    form_class = SourceForm
    template_name = "marketplace/sources/form.html"
    submit_label = "Add and scan"

    def get_initial(self) -> dict[str, Any]:
        return {"url": self.request.GET.get("url", "")}

    def get_form(self, form_class: Any = None) -> Any:
        form = super().get_form()
        del form.fields["forget_secret"]
        return form

    def perform(self, form: SourceForm) -> str:
        source = registry.add_source(self.actor, **form.cleaned_data)
        return runs.queue_scan(self.actor, [source]).get_absolute_url()


class EditSource(OneSource, FormPage):
    title = "Edit source"
    template_name = "marketplace/sources/form.html"
    form_class = SourceForm

    def get_initial(self) -> dict[str, Any]:
        return {name: getattr(self.source, name, None) for name in SourceForm.base_fields}

    def get_form(self, form_class: Any = None) -> Any:
        form = super().get_form()
        for name in ("url", "ref", "subpath"):
            form.fields[name].disabled = self.source.parent_id is not None
        if self.source.has_credentials:
            form.fields["secret"].help_text = "Leave empty to keep the stored one."
        else:
            del form.fields["forget_secret"]
        return form

    def perform(self, form: SourceForm) -> str:
        changes = {name: form.cleaned_data[name] for name in form.changed_data}
        if changes.pop("forget_secret", False):
            changes.setdefault("secret", "")
        registry.edit_source(self.actor, self.source, **changes)
        return self.source.get_absolute_url()


class ImportSources(FormPage):
    title = "Import a list of sources"
    form_class = ImportForm
    submit_label = "Import and scan"

    def perform(self, form: ImportForm) -> str | HttpResponse:
        added, existing, errors = registry.import_sources(self.actor, form.cleaned_data["text"])
        run = runs.queue_scan(self.actor, added) if added else None
        messages.info(self.request, f"{len(added)} added, {len(existing)} already there, {len(errors)} refused.")
        for error in errors:
            form.add_error("text", error)
        if errors:
            return self.form_invalid(form)
        return run.get_absolute_url() if run else reverse("sources")


class UploadZip(FormPage):
    title = "Upload a zip file"
    form_class = UploadForm
    submit_label = "Upload and scan"

    def perform(self, form: UploadForm) -> str:
        file = form.cleaned_data["file"]
        return runs.scan_upload(self.actor, file.name, file).get_absolute_url()


class EnableWebhook(OneSource, FormPage):
    title = "Push webhook"
    form_class = PushSecretForm
    submit_label = "Set the secret"

    def perform(self, form: PushSecretForm) -> HttpResponse:
        secret = push.enable_webhook(self.actor, self.source, form.cleaned_data["secret"])
        explanation = f"On GitHub or GitLab, send push events to {push.webhook_url(self.source)} with this secret."
        return self.show_secret(self.title, explanation, secret, self.source.get_absolute_url())


class DisableWebhook(OneSource, Action):
    def perform(self) -> None:
        push.disable_webhook(self.actor, self.source)


class ScanSource(OneSource, Action):
    write_roles = REVIEWERS

    def perform(self) -> str:
        return runs.queue_scan(self.actor, [self.source]).get_absolute_url()


class RemoveSource(OneSource, Action):
    def perform(self) -> str:
        registry.remove_source(self.actor, self.source)
        messages.success(self.request, f"Removed {self.source}. Its releases and approvals stay.")
        return reverse("sources")


urlpatterns = [
    path("sources/", SourceList.as_view(), name="sources"),
    path("sources/add/", AddSource.as_view(), name="source-add"),
    path("sources/import/", ImportSources.as_view(), name="source-import"),
    path("sources/upload/", UploadZip.as_view(), name="source-upload"),
    path("sources/<int:pk>/", SourcePage.as_view(), name="source"),
    path("sources/<int:pk>/edit/", EditSource.as_view(), name="source-edit"),
    path("sources/<int:pk>/scan/", ScanSource.as_view(), name="source-scan"),
    path("sources/<int:pk>/remove/", RemoveSource.as_view(), name="source-remove"),
    path("sources/<int:pk>/webhook/", EnableWebhook.as_view(), name="source-webhook"),
    path("sources/<int:pk>/webhook/off/", DisableWebhook.as_view(), name="source-webhook-off"),
]
