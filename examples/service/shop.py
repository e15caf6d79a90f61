"""A shop with three slow endpoints."""

import asyncio
import time

from fastapi import FastAPI

app = FastAPI()


async def query_stock(item: int) -> int:
    await asyncio.sleep(0.3)  # a slow database
    return item % 7


def fetch_rate() -> float:
    time.sleep(0.15)  # a client that is not asynchronous
    return 1.09


@app.get("/stock")
async def stock() -> list[int]:
    return list(await asyncio.gather(query_stock(1), query_stock(2)))


@app.get("/price")
async def price() -> float:
    return 20 * fetch_rate()


@app.get("/ranking")
async def ranking() -> int:
    return max(number * number % 1009 for number in range(1_000_000))
