import json
from functools import partial

from tests.contract.driver import MESSAGES, PROMPT, Driver
from tests.support import bedrock
from tests.support.script import MODEL

TURNS = [{"role": "user", "content": [{"text": PROMPT}]}]
CONVERSATION = {"messages": TURNS, "inferenceConfig": {"maxTokens": 50}}
CLAUDE = {"anthropic_version": "bedrock-2023-05-31", "messages": MESSAGES, "max_tokens": 50}
LLAMA = {"prompt": PROMPT, "max_gen_len": 50}

CONVERSE = ("converse_stream", "stream", CONVERSATION)


def invoke(body):
    return "invoke_model_with_response_stream", "body", {"body": json.dumps(body)}


def call(method, key, arguments, url, model=MODEL, **options):
    return getattr(bedrock.client(url, **options), method)(modelId=model, **arguments)[key]


async def call_async(method, key, arguments, url, model=MODEL, **options):
    client = await bedrock.async_client(url, **options)
    return (await getattr(client, method)(modelId=model, **arguments))[key]


DRIVERS = [
    Driver(
        f"bedrock-{name}",
        "aiobotocore" if is_async else "boto3",
        "BedrockInstrumentor",
        wire,
        partial(call_async if is_async else call, *request),
        is_async,
        "aws.bedrock",
        "text_completion" if name == "llama" else "chat",
        lacks,
    )
    for name, wire, request, lacks in [
        ("converse", bedrock.ConverseWire, CONVERSE, set()),
        ("nova", bedrock.NovaWire, invoke(CONVERSATION), set()),
        ("claude", bedrock.ClaudeWire, invoke(CLAUDE), {"optional_usage"}),
        ("llama", bedrock.LlamaWire, invoke(LLAMA), {"optional_usage", "reasoning", "tools"}),
    ]
    for is_async in (False, True)
]
