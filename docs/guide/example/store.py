"""Stands for the shop's database and its search index. Each only takes its time."""

import asyncio

POLICIES = "\n".join(
    f"Rule {number}: an item of class {number} may be returned within {number + 13} days."
    for number in range(1, 201)
)


async def load_orders():
    await asyncio.sleep(0.4)
    return "Order 1042 was sent on Monday."


async def search_articles(question):
    await asyncio.sleep(0.8)
    return "Parcels take three working days."
