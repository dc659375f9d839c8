"""What the Python examples have in common: their settings, the first request, and the client's tool."""

import json
import os
import sys
from pathlib import Path

HERE = Path(__file__).parent

base_url = os.environ["CALLPEN_URL"]
streaming = "--stream" in sys.argv
request = json.loads((HERE / "request.json").read_text())
# The second needs the variables of the first.
questions = [request["messages"][0]["content"], "And the lowest?"]


def query_database(sql: str) -> str:
    """Stands in for a database: gives the rows of the region that the SQL names."""
    print(f"query: {sql}")
    sales = json.loads((HERE / "sales.json").read_text())
    return json.dumps([row for row in sales if f"'{row['region']}'" in sql])
