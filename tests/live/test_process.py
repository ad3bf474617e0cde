from contextlib import closing
from functools import partial

import pytest

from agora_service.live.learning import learn_waiting
from agora_service.live.process import LiveProcess
from agora_service.settings import Settings

pytestmark = pytest.mark.slow


def test_an_order_whose_result_is_none_is_not_taken_for_a_process_that_hangs(site, caplog):
    settings = Settings(database_url=str(site.database.engine.url))
    with closing(LiveProcess("learner", settings, learn_waiting)) as process:
        assert process.carry_out(partial(learn_waiting, dag_id="nightly")) is None
    assert not caplog.records
