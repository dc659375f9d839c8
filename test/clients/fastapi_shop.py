"""A FastAPI service for fastapi.test.mjs. Its document is the one that FastAPI writes."""

import hashlib
from datetime import date
from typing import Annotated, Literal

from fastapi import Cookie, Depends, FastAPI, File, Form, Header, HTTPException, Query, Response, UploadFile
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from pydantic import BaseModel, Field


def check_token(credentials: Annotated[HTTPAuthorizationCredentials, Depends(HTTPBearer())]) -> None:
    if credentials.credentials != "dummy-token-0123456789":
        raise HTTPException(401)


app = FastAPI(dependencies=[Depends(check_token)])


class Order(BaseModel):
    id: int
    status: Literal["open", "paid", "sent"]
    due: date | None = None


class Part(BaseModel):
    price: Annotated[int, Field(gt=0)]
    parts: list["Part"] = []


ORDERS = [Order(id=number, status=("open", "paid", "sent")[number % 3]) for number in range(100)]


@app.get("/orders", operation_id="list_orders")
def list_orders(status: Annotated[list[str], Query()], offset: int = 0, after: date | None = None) -> list[Order]:
    return [order for order in ORDERS if order.status in status][offset : offset + 25]


@app.delete("/orders/{number}", operation_id="delete_order", status_code=204)
def delete_order(number: int) -> None:
    if number >= len(ORDERS):
        raise HTTPException(404, "No such order")


@app.post("/prices", operation_id="price")
def price(part: Part) -> int:
    return part.price + sum(map(price, part.parts))


@app.post("/notes/{folder:path}", operation_id="add_note")
def add_note(
    folder: str, text: Annotated[str, Form()], x_author: Annotated[str, Header()], theme: Annotated[str, Cookie()]
) -> str:
    return f"{folder}|{text}|{x_author}|{theme}"


@app.post("/receipts", operation_id="upload")
def upload(files: Annotated[list[UploadFile], File()], copies: Annotated[int, Form()]) -> list[str]:
    return [f"{file.filename} {hashlib.sha256(file.file.read()).hexdigest()}" for file in files] * copies


@app.get("/logo", response_class=Response, responses={200: {"content": {"image/png": {}}}})
def logo() -> Response:
    return Response(bytes(range(256)), media_type="image/png")
