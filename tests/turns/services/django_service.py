import os

from django.core.wsgi import get_wsgi_application
from django.http import JsonResponse, StreamingHttpResponse
from django.urls import path

from tests.turns.services import common

os.environ["DJANGO_SETTINGS_MODULE"] = "tests.turns.services.django_settings"


def chat(request, number):
    return StreamingHttpResponse(common.retrieve_and_answer(), content_type="text/event-stream")


urlpatterns = [
    path("health", lambda request: JsonResponse({"status": "ok"})),
    path("chat/<int:number>", chat),
]
app = get_wsgi_application()
