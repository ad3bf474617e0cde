"""The pages while the database cannot be opened."""

import asyncio

import httpx
import pytest

from agora_service.api.app import create_app
from agora_service.settings import Settings

pytestmark = pytest.mark.slow


def test_a_page_says_that_the_database_is_away_and_comes_back_with_it(tmp_path):
    file = tmp_path / "agora.db"
    app = create_app(Settings(database_url=f"sqlite:///{file}"))
    kept = file.rename(tmp_path / "kept.db")
    file.mkdir()

    async def visit():
        async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://127.0.0.1") as client:
            for page in ("plans", "plan?number=1", "tasks", "task?id=a/b", "savings", "savings.csv"):
                reply = await client.get(f"/pages/{page}")
                assert (reply.status_code, "The database is away" in reply.text) == (503, True), page
                assert "Retry-After" in reply.headers
                assert str(tmp_path) not in reply.text
            file.rmdir()
            kept.rename(file)
            assert (await client.get("/pages/savings")).status_code == 200

    asyncio.run(visit())
