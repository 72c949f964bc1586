"""Tornado's tests fail on a log that they do not expect. Its own runner turns this one off."""

import logging

logging.getLogger("tornado.access").setLevel(logging.CRITICAL)
