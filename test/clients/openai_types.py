"""Has OpenAI's Python SDK check each reply against its own types, and prints the file that the model's code made."""

import os

import openai

client = openai.OpenAI(base_url=f"{os.environ['CALLPEN_URL']}/v1", api_key="unused", _strict_response_validation=True)
assert client.models.retrieve(client.models.list().data[0].id).object == "model"
upload = client.files.create(file=("a.txt", b"one "), purpose="user_data")
assert client.files.list().data == [client.files.retrieve(upload.id)]
container = client.containers.create(name="work", file_ids=[upload.id])
client.containers.files.create(container.id, file=("b.txt", b"two"))

for shown in [], [{"type": "programmatic_tool_calling"}]:
    tools = [{"type": "code_interpreter", "container": container.id}, *shown]
    with client.responses.stream(model="m", tools=tools, input="Join them.") as stream:
        response = client.responses.retrieve(stream.get_final_response().id)
    [citation] = response.output[-1].content[0].annotations
    print(client.containers.files.content.retrieve(citation.file_id, container_id=container.id).text)
    assert len(client.responses.input_items.list(response.id).data) == 1
    client.responses.delete(response.id)

client.containers.files.delete(citation.file_id, container_id=container.id)
assert len(client.containers.files.list(container.id).data) == 3
client.containers.delete(container.id)
assert client.files.delete(upload.id).deleted
