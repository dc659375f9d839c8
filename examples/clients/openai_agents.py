"""The OpenAI Agents SDK, with its programmatic tool. Flags: --stream, and --chain for previous_response_id."""

import asyncio
import sys

import agents
from openai import AsyncOpenAI
from shared import base_url, query_database, questions, request, streaming

# It would send its traces to OpenAI.
agents.set_tracing_disabled(True)
agent = agents.Agent(
    name="Analyst",
    model=agents.OpenAIResponsesModel(request["model"], AsyncOpenAI(base_url=f"{base_url}/v1", api_key="unused")),
    tools=[
        agents.ProgrammaticToolCallingTool(),
        agents.function_tool(query_database, allowed_callers=["programmatic"]),
    ],
)


async def run(items, **options):
    if not streaming:
        return await agents.Runner.run(agent, items, **options)
    result = agents.Runner.run_streamed(agent, items, **options)
    async for _event in result.stream_events():
        pass
    return result


async def main():
    result = None
    for question in questions:
        if "--chain" in sys.argv:
            previous = result and result.last_response_id
            result = await run(question, previous_response_id=previous, auto_previous_response_id=True)
        else:
            result = await run([*(result.to_input_list() if result else []), {"role": "user", "content": question}])
        print(result.final_output.strip())


asyncio.run(main())
