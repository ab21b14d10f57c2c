from governance.console import account, audit, installation, one_time_links, people, tokens, webhooks

urlpatterns = [
    *account.urlpatterns,
    *audit.urlpatterns,
    *installation.urlpatterns,
    *one_time_links.urlpatterns,
    *people.urlpatterns,
    *tokens.urlpatterns,
    *webhooks.urlpatterns,
]
