from policies.console import (
    clients,
    dashboard,
    enrollment,
    groups,
    hosts,
    incidents,
    inventory,
    moves,
    restores,
    revisions,
)

urlpatterns = [
    *clients.urlpatterns,
    *dashboard.urlpatterns,
    *enrollment.urlpatterns,
    *groups.urlpatterns,
    *hosts.urlpatterns,
    *incidents.urlpatterns,
    *inventory.urlpatterns,
    *moves.urlpatterns,
    *restores.urlpatterns,
    *revisions.urlpatterns,
]
