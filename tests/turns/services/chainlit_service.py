import json

import chainlit

from tests.turns.services.common import asking, async_client


@chainlit.on_message
async def answer(question):
    reply = chainlit.Message(content="")
    script = json.loads(question.content)
    async for chunk in await async_client.chat.completions.create(**asking(*script), stream=True):
        if chunk.choices and (text := chunk.choices[0].delta.content):
            await reply.stream_token(text)
    await reply.send()
