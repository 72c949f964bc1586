SECRET_KEY = "made-up"
ROOT_URLCONF = "tests.turns.services.django_service"
ALLOWED_HOSTS = ["127.0.0.1"]
MIDDLEWARE = []
