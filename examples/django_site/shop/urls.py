from django.contrib import admin
from django.http import HttpRequest, JsonResponse
from django.urls import path

from .tasks import reset_password


def ask_for_reset(request: HttpRequest, customer: int) -> JsonResponse:
    return JsonResponse({"job_id": reset_password.send(customer).message_id})


urlpatterns = [path("admin/", admin.site.urls), path("customers/<int:customer>/reset", ask_for_reset)]
