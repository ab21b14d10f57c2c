from policies.api import dashboard, enrollment, groups, hosts, incidents, inventory, revisions

urlpatterns = [
    *dashboard.urlpatterns,
    *enrollment.urlpatterns,
    *groups.urlpatterns,
    *hosts.urlpatterns,
    *incidents.urlpatterns,
    *inventory.urlpatterns,
    *revisions.urlpatterns,
]
