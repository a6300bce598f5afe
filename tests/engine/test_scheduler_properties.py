"""Whatever shares the batch, under whatever budget, each request gets the reference's answer."""

from unittest.mock import patch

import pytest
from reference import Reference, assert_close
from tiny import LAYERS, tiny_network, tiny_tokenizer
from workloads import EDITS, PIRATE, QUESTIONS, assert_idle, greedy

from mien.engine.budget import Budget
from mien.engine.loading import load
from mien.engine.request import Request
from mien.engine.spans import Span
from mien.engine.taps import Tap

hypothesis = pytest.importorskip("hypothesis")
st = hypothesis.strategies

_taps = st.builds(
    Tap, st.tuples(st.integers(0, LAYERS - 1)), st.sampled_from([Span.ALL, Span.WRITING]), st.booleans()
)
_requests = st.builds(
    Request,
    st.sampled_from(QUESTIONS),
    st.sampled_from([None, PIRATE, PIRATE * 8]),
    st.sampled_from(["", "The sea"]),
    st.sampled_from([[], *EDITS]),
    st.tuples(_taps),
    st.builds(greedy, st.integers(1, 4)),
)
_work = st.tuples(st.sampled_from(["read", "score", "generate"]), _requests, st.integers(0, 3), st.booleans())
_budgets = st.builds(
    Budget,
    st.integers(1, 6),
    st.integers(1, 200),
    st.integers(1, 2000),
    st.integers(0, 600),
    st.just(50),
    st.booleans(),
)


def test_any_mix_of_tasks_arrivals_and_cancellations(device):
    network, tokenizer = tiny_network("gemma3").to(device), tiny_tokenizer()
    model, reference = load(network, tokenizer), Reference(network, tokenizer)
    scheduler = model.scheduler

    @hypothesis.settings(max_examples=30, derandomize=True, deadline=None, database=None)
    @hypothesis.given(st.lists(_work, min_size=2, max_size=6), _budgets)
    def check(work, budget):
        scheduler.budget, kept = budget, []
        for task, request, steps, cancelled in work:
            (job,) = model._intake.jobs(task, [request])
            scheduler.submit([job])
            for _ in range(steps):
                scheduler.step()
            if cancelled:
                scheduler.cancel([job])
            else:
                kept.append(job)
        while scheduler.step():
            pass
        for job in kept:
            result = model._result(job)
            assert_close(result.readings, reference.read(job.request, result.tokens))
            if job.task == "score":
                assert_close(list(result.log_probs), reference.score(job.request))
            if job.task == "generate":
                assert result.tokens == reference.generate(job.request)
        assert_idle(model)

    with patch.multiple("mien.engine.tiles", _KEYS_WORTH_SHARING=1, _SHORTEST_SHARED_PREFIX=2):
        check()
