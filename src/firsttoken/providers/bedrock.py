"""Amazon Bedrock through boto3 or aiobotocore: Converse, and each model family's own format."""

import functools
from collections.abc import Iterable

from firsttoken.calls.call import Call
from firsttoken.dialects.bedrock_converse import read_converse_event
from firsttoken.dialects.bedrock_invoke import InvokeReply, read_invoke_event
from firsttoken.dialects.bedrock_requests import read_converse_request, read_invoke_request
from firsttoken.dialects.fields import Fields
from firsttoken.patching.hooks import Hook
from firsttoken.providers.session import Session
from firsttoken.starts.botocore_clients import botocore_hooks


def hooks(session: Session) -> Iterable[Hook]:
    operations = {
        "ConverseStream": functools.partial(_converse, session),
        "InvokeModelWithResponseStream": functools.partial(_invoke, session),
    }
    return botocore_hooks("bedrock-runtime", operations)


def _converse(session: Session, parameters: Fields, url: str) -> Call | None:
    return session.start_call(read_converse_request(parameters, url), read_converse_event)


def _invoke(session: Session, parameters: Fields, url: str) -> Call | None:
    request = read_invoke_request(parameters, url)
    reply = InvokeReply(request.choices)
    if call := session.start_call(request, read_invoke_event, reply):
        call.ended_cleanly = reply.ended_by_guardrail
    return call
