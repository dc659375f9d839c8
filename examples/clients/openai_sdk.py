"""OpenAI's Python SDK. Flags: --stream, and --chat. For --chat, serve with --code."""

import json
import sys
import uuid

import openai
from shared import base_url, query_database, questions, request, streaming

client = openai.OpenAI(base_url=f"{base_url}/v1", api_key="unused")
model, tool = request["model"], request["tools"][1]
function = {"name": tool["name"], "description": tool["description"], "parameters": tool["input_schema"]}


def with_responses():
    tools = [
        {"type": "programmatic_tool_calling"},
        {"type": "function", **function, "allowed_callers": ["programmatic"]},
    ]

    def send(items, previous):
        params = {"model": model, "tools": tools, "input": items, "previous_response_id": previous and previous.id}
        if not streaming:
            return client.responses.create(**params)
        with client.responses.stream(**params) as stream:
            return stream.get_final_response()

    response = None
    for question in questions:
        response = send(question, response)
        while outputs := [
            {"type": "function_call_output", "call_id": item.call_id, "output": query(item)}
            for item in response.output
            if item.type == "function_call"
        ]:
            response = send(outputs, response)
        print(response.output_text.strip())


def with_chat():
    messages = []
    # `user` keeps this chat apart from others that have the same words.
    params = {"model": model, "messages": messages, "user": str(uuid.uuid4())}
    params["tools"] = [{"type": "function", "function": function}]

    def send():
        if streaming:
            with client.chat.completions.stream(**params) as stream:
                completion = stream.get_final_completion()
        else:
            completion = client.chat.completions.create(**params)
        messages.append(completion.choices[0].message)
        return messages[-1]

    for question in questions:
        messages.append({"role": "user", "content": question})
        while calls := send().tool_calls:
            messages.extend({"role": "tool", "tool_call_id": c.id, "content": query(c.function)} for c in calls)
        print(messages[-1].content.strip())


def query(call):
    return query_database(**json.loads(call.arguments))


with_chat() if "--chat" in sys.argv else with_responses()
