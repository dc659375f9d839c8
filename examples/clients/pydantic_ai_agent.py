"""pydantic-ai with a plain tool, so serve with --code. Flags: --stream, and one of --chat or --messages."""

import sys
import uuid

from pydantic_ai import Agent
from shared import base_url, query_database, questions, request, streaming

# It sends back no ids, so only this keeps the chat apart from others that have the same words.
user = str(uuid.uuid4())

if "--messages" in sys.argv:
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.providers.anthropic import AnthropicProvider

    provider = AnthropicProvider(base_url=base_url, api_key="unused")
    model = AnthropicModel(request["model"], provider=provider, settings={"anthropic_metadata": {"user_id": user}})
else:
    from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
    from pydantic_ai.providers.openai import OpenAIProvider

    provider = OpenAIProvider(base_url=f"{base_url}/v1", api_key="unused")
    kind = OpenAIChatModel if "--chat" in sys.argv else OpenAIResponsesModel
    model = kind(request["model"], provider=provider, settings={"openai_user": user})


async def read_events(_context, events):
    async for _event in events:
        pass


agent = Agent(model, tools=[query_database])
history = []
for question in questions:
    result = agent.run_sync(question, message_history=history, event_stream_handler=read_events if streaming else None)
    history = result.all_messages()
    print(result.output.strip())
