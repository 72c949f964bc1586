"""A read-only connection, whose failures each become a sentence that says what to do."""

import logging
import os
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

import clickhouse_connect
from clickhouse_connect.driver.exceptions import ClickHouseError, OperationalError, ProgrammingError

from firsttoken.report.errors import ReportError

_INTERFACES = {
    "clickhouse": None,
    "clickhouses": "https",
    "http": "http",
    "https": "https",
    "chdb": "chdb",
}
_FORM = "clickhouse://USER@HOST:8123/DATABASE"
_CREDENTIALS = "Put the user in the URL, and the password in CLICKHOUSE_PASSWORD."
_ADVICE = {
    "UNKNOWN_DATABASE": f"has no such database. Name it in the URL, as in {_FORM}.",
    "AUTHENTICATION_FAILED": f"refused the user or the password. {_CREDENTIALS}",
    "REQUIRED_PASSWORD": f"wants a password. {_CREDENTIALS}",
    "ACCESS_DENIED": "does not let this user read the table. Grant it SELECT.",
    "MEMORY_LIMIT_EXCEEDED": "ran out of memory. Ask for a shorter period, with --since.",
    "TIMEOUT_EXCEEDED": "gave up on the query. Ask for a shorter period, with --since.",
}


class Connection:
    def __init__(self, url: str) -> None:
        try:
            parts = urlsplit(url)
            port = parts.port
        except ValueError:
            # The error would quote the URL, and so perhaps a password.
            raise ReportError(f"the URL is not of the form {_FORM}.") from None
        if parts.scheme not in _INTERFACES:
            raise ReportError(f"cannot read {parts.scheme}:// sources. Give files, or {_FORM}.")
        self.label = f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}"
        options: dict[str, Any] = {"dsn": url}
        if parts.scheme == "chdb":
            if not parts.netloc and not os.path.isdir(unquote(parts.path)):
                raise ReportError(f"{self.label}: no such folder.")
        elif not parts.hostname:
            raise ReportError(f"the URL names no host. Its form is {_FORM}.")
        else:
            options |= {"interface": _INTERFACES[parts.scheme], "port": port or 0}
            # No session, so that a load balancer may send each query to any replica.
            options |= {"autogenerate_session_id": False, "send_receive_timeout": 3600}
            # The driver takes other options from the query, but not the password.
            query = dict(parse_qsl(parts.query))
            password = query.pop("password", None) or unquote(parts.password or "")
            options["password"] = password or os.environ.get("CLICKHOUSE_PASSWORD", "")
            options["dsn"] = parts._replace(query=urlencode(query)).geturl()
        # The driver logs each failure before it raises it.
        logging.getLogger("clickhouse_connect").setLevel(logging.CRITICAL)
        try:
            self._client = clickhouse_connect.get_client(**options)
        except Exception as error:
            # What is not ClickHouse can make the driver fail in any way.
            raise self._explain(error) from error
        self.database: str = self._client.database or "default"
        # A user who is read-only already may not change that setting, or any.
        mode = self._client.server_settings.get("readonly")
        self._settings = {"readonly": 1} if mode is None or mode.value == "0" else {}

    def rows(self, query: str, parameters: Mapping[str, Any]) -> list[dict[str, Any]]:
        try:
            result = self._client.query(query, dict(parameters), self._settings)
            return list(result.named_results())
        except ClickHouseError as error:
            raise self._explain(error) from error

    def close(self) -> None:
        self._client.close()

    def _explain(self, error: Exception) -> ReportError:
        message = str(error)
        for code, advice in _ADVICE.items():
            if code in message:
                return ReportError(f"ClickHouse at {self.label} {advice}")
        if isinstance(error, ImportError):
            return ReportError(f"{self.label} needs the chdb package: pip install chdb")
        if said := re.search(r"DB::Exception: ([^\n]{1,300})", message):
            return ReportError(f"ClickHouse at {self.label} answered: {said[1]}")
        if "CERTIFICATE_VERIFY_FAILED" in message:
            return ReportError(f"cannot verify {self.label}. Add ?ca_cert=FILE to the URL.")
        if self.label.startswith("chdb:") or isinstance(error, (TypeError, ProgrammingError)):
            return ReportError(f"cannot open {self.label}: {message[:300]}")
        failure = "cannot reach" if isinstance(error, OperationalError) else "found no"
        return ReportError(
            f"{failure} ClickHouse at {self.label}: check that it is running, and that the URL "
            "names its HTTP port (8123, or 8443 with clickhouses://)."
        )
