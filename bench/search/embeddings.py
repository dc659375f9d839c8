"""Serves a small embedding model on loopback, as OpenAI's /v1/embeddings, for recall.mjs.

pip install onnxruntime 'tokenizers<1' huggingface_hub numpy
python bench/search/embeddings.py [PORT]
"""

import json
import sys
from functools import cache
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy
import onnxruntime
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

MODEL = "Xenova/all-MiniLM-L6-v2"

tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
tokenizer.no_padding()
tokenizer.enable_truncation(256)
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
session = onnxruntime.InferenceSession(hf_hub_download(MODEL, "onnx/model.onnx"), options)


@cache
def embed(text: str) -> list[float]:
    """The mean of its tokens' vectors, as the model was trained to be used."""
    ids = numpy.array([tokenizer.encode(text).ids])
    inputs = {"input_ids": ids, "attention_mask": numpy.ones_like(ids), "token_type_ids": numpy.zeros_like(ids)}
    return list(map(float, session.run(None, inputs)[0][0].mean(axis=0)))


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        texts = json.loads(self.rfile.read(int(self.headers["content-length"])))["input"]
        data = [{"object": "embedding", "index": at, "embedding": embed(text)} for at, text in enumerate(texts)]
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"object": "list", "model": MODEL, "data": data}).encode())

    def log_message(self, *_: object) -> None:
        pass


server = HTTPServer(("127.0.0.1", int(sys.argv[1]) if sys.argv[1:] else 8090), Handler)
print(f"{MODEL} is served at http://127.0.0.1:{server.server_port}/v1", flush=True)
server.serve_forever()
