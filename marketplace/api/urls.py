from marketplace.api import (
    comments,
    marketplaces,
    plugins,
    releases,
    requests,
    reviews,
    scan_runs,
    search,
    sources,
    waivers,
)

urlpatterns = [
    *comments.urlpatterns,
    *marketplaces.urlpatterns,
    *plugins.urlpatterns,
    *releases.urlpatterns,
    *requests.urlpatterns,
    *reviews.urlpatterns,
    *scan_runs.urlpatterns,
    *search.urlpatterns,
    *sources.urlpatterns,
    *waivers.urlpatterns,
]
