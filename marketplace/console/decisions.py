"""What the release page's buttons do. They post to the page itself, so a refusal keeps what was typed."""

from collections.abc import Callable
from datetime import timedelta
from typing import Any

from django import forms
from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.utils import timezone

from governance.accounts.roles import REVIEWERS
from governance.errors import Refused
from marketplace.catalog import listings
from marketplace.console.subject import AboutRelease
from marketplace.console.widgets.releases import file_url
from marketplace.decisions import approval, revocation
from marketplace.models import State
from marketplace.review import attention
from marketplace.review.comments import add_comment
from marketplace.review.waivers import MAX_DAYS, waive

WAIVER_DAYS = {30: "30 days", 90: "90 days", 180: "6 months", 365: "1 year"}

# Each is called with the actor, the release and the marketplace; then what to say when it is done.
ON_RELEASE: dict[str, tuple[Callable[..., object], str]] = {
    "reopen": (approval.reopen, "It is back in the queue."),
    "submit": (approval.submit, "It is in this marketplace's queue."),
    "acknowledge": (attention.acknowledge, "It stays approved."),
    "pin": (listings.pin, "The catalog stays on this release until it is unpinned."),
}


class DecisionForm(forms.Form):
    """Whatever any of the buttons sends. The services say which parts they need."""

    action = forms.CharField()
    reason = forms.CharField(required=False)
    message = forms.CharField(required=False)
    runtime_paths = forms.CharField(required=False)
    with_dependencies = forms.BooleanField(required=False)
    fingerprint = forms.CharField(required=False)
    days = forms.IntegerField(required=False, min_value=1, max_value=MAX_DAYS)
    text = forms.CharField(required=False)
    path = forms.CharField(required=False, strip=False)
    line = forms.IntegerField(required=False, min_value=1, max_value=2**31 - 1)


class DecidingPage(AboutRelease):
    write_roles = REVIEWERS

    def post(self, request: HttpRequest, **kwargs: Any) -> HttpResponse:
        form = DecisionForm(request.POST)
        try:
            if not form.is_valid():
                raise Refused(" ".join(f"{form[name].label}: {errors[0]}" for name, errors in form.errors.items()))
            return redirect(self._carry_out(form.cleaned_data))
        except Refused as error:
            messages.error(request, str(error))
            return self.render_to_response(self.get_context_data(typed=request.POST), status=400)

    def _carry_out(self, sent: dict[str, Any]) -> str:
        """Returns where to go next."""
        release, actor, here = self.release, self.actor, self.review.get_absolute_url()
        match sent["action"]:
            case "revoke":
                return revocation.revoke(actor, release, sent["reason"], sent["message"]).get_absolute_url()
            case "comment":
                comment = add_comment(actor, release, sent["text"], sent["path"], sent["line"])
                return file_url(release, comment.path, comment.line) if comment.path else f"{here}#comments"
            case "waive":
                expires_at = timezone.now() + timedelta(days=sent["days"] or 0)
                waive(actor, self.review, sent["fingerprint"], sent["reason"], expires_at)
                return f"{here}#concerns"
        messages.success(self.request, self._decide(sent))
        return here

    def _decide(self, sent: dict[str, Any]) -> str:
        """Returns what to tell the reviewer."""
        release, actor, marketplace = self.release, self.actor, self.review.marketplace
        match sent["action"]:
            case "approve":
                paths = [path for path in sent["runtime_paths"].splitlines() if path.strip()]
                review = approval.approve(
                    actor,
                    release,
                    marketplace,
                    reason=sent["reason"],
                    runtime_paths=paths if "runtime_paths" in self.request.POST else None,
                    with_dependencies=sent["with_dependencies"],
                )
                if review.state == State.PENDING:
                    return "Your approval is recorded. It needs a second person's too."
                return f"{release} is approved in {marketplace}."
            case "reject":
                approval.reject(actor, release, marketplace, reason=sent["reason"])
                return f"{release} is rejected."
            case "withdraw":
                approval.withdraw(actor, release, marketplace, reason=sent["reason"])
                return f"{release} is withdrawn from {marketplace}."
            case "roll-back":
                return f"Rolled back to {listings.roll_back(actor, release.plugin, marketplace).release}, and pinned."
            case "unpin":
                return f"Unpinned. The catalog lists {listings.unpin(actor, release.plugin, marketplace).release}."
            case action if action in ON_RELEASE:
                service, done = ON_RELEASE[action]
                service(actor, release, marketplace)
                return done
        raise Refused("There is no such action.")
