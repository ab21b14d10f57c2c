from policies.api import dashboard, enrollment, feed, groups, hosts, incidents, inventory, revisions

urlpatterns = [
    *dashboard.urlpatterns,
    *enrollment.urlpatterns,
    *feed.urlpatterns,
    *groups.urlpatterns,
    *hosts.urlpatterns,
    *incidents.urlpatterns,
    *inventory.urlpatterns,
    *revisions.urlpatterns,
]
