from policies.api import dashboard, enrollment, feed, groups, hosts, incidents, inventory, restores, revisions

urlpatterns = [
    *dashboard.urlpatterns,
    *enrollment.urlpatterns,
    *feed.urlpatterns,
    *groups.urlpatterns,
    *hosts.urlpatterns,
    *incidents.urlpatterns,
    *inventory.urlpatterns,
    *restores.urlpatterns,
    *revisions.urlpatterns,
]
