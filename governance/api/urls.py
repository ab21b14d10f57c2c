from governance.api import audit, installation, people, reference, tokens, webhooks

urlpatterns = [
    *audit.urlpatterns,
    *installation.urlpatterns,
    *people.urlpatterns,
    *reference.urlpatterns,
    *tokens.urlpatterns,
    *webhooks.urlpatterns,
]
