from django.urls import path

from policies.fleet import views

urlpatterns = [
    path("v1/enroll", views.enroll),
    path("v1/bundle", views.poll),
    path("v1/parts", views.parts),
    path("v1/receipt", views.receipt),
    path("v1/check-in", views.check_in),
    path("v1/assignment", views.assignment),
    path("v1/evidence", views.evidence),
    path("v1/leave", views.leave),
]
