"""The engine does only the work that is needed, and keeps nothing of a request that has ended."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from threading import Barrier

import pytest
import torch
from reference import assert_close, assert_same_results, blocks_of
from tiny import CONTEXT, HIDDEN_SIZE
from workloads import LONG_PERSONA, PIRATE, QUESTIONS, assert_idle, greedy, mixed_requests

from mien.engine import attention
from mien.engine.edits import Change, Edit
from mien.engine.loading import load
from mien.engine.request import Request
from mien.engine.spans import Span
from mien.engine.taps import Tap


def test_reading_stops_at_the_deepest_tapped_block(model, network, monkeypatch):
    ran, block_type = [], type(blocks_of(network)[0])
    forward = block_type.forward

    def noting(block, *args, **kwargs):
        ran.append(block.self_attn.layer_idx)
        return forward(block, *args, **kwargs)

    monkeypatch.setattr(block_type, "forward", noting)
    model.read([Request(QUESTIONS[0], taps=[Tap([2, 0])])])
    assert ran == [0, 1, 2]


def test_a_prefix_that_was_read_shallowly_is_not_reused_deeper(model, reference):
    shallow, deep = (Request(QUESTIONS[0], PIRATE, taps=[Tap([layer], Span.CUE)]) for layer in (1, 4))
    for batch in ([shallow], [deep], [deep, shallow]):
        assert_close([result.readings for result in model.read(batch)], [reference.read(r) for r in batch])


def test_a_shared_prefix_is_computed_once(model):
    requests = [Request(question, LONG_PERSONA, taps=[Tap([2])]) for question in QUESTIONS]
    total = sum(result.prompt_tokens for result in model.read(requests))
    first = model.scheduler.computed_tokens
    assert first <= total - (len(requests) - 1) * len(model.template.encode(LONG_PERSONA))
    model.read(requests)
    assert model.scheduler.computed_tokens == first + len(requests)


def test_finished_rows_are_retired(model):
    requests = [Request(QUESTIONS[0], sampling=greedy(length)) for length in (20, 1, 4)]
    results = dict(model.as_completed("generate", requests))
    assert [(index, len(result.tokens)) for index, result in results.items()] == [(1, 1), (2, 4), (0, 20)]
    assert model.scheduler.computed_tokens == results[0].prompt_tokens - 1 + 20 + 1 + 4
    assert_idle(model)


@pytest.mark.parametrize(("limit", "most"), [({"requests": 3}, 3), ({"cache_tokens": 1}, 1)])
def test_waiting_requests_are_admitted_within_the_budget(model, monkeypatch, limit, most):
    scheduler, sizes = model.scheduler, []
    scheduler.budget, step = replace(scheduler.budget, **limit), scheduler.step
    monkeypatch.setattr(scheduler, "step", lambda: sizes.append(len(jobs := step())) or jobs)
    assert len(model.generate_batch(mixed_requests() * 2)) == 8
    assert max(sizes) == most


def test_the_schedulers_budget_sizes_the_tiles(model, monkeypatch):
    sizes, make_tiles = set(), attention.make_tiles
    monkeypatch.setattr(
        attention, "make_tiles", lambda pieces, size: sizes.add(size) or make_tiles(pieces, size)
    )
    model.scheduler.budget = replace(model.scheduler.budget, keys_per_tile=16)
    model.generate_batch(mixed_requests())
    assert sizes == {16}


def test_unused_prefixes_give_way(model):
    model.scheduler.budget = replace(model.scheduler.budget, spare_tokens=64)
    for number in range(20):
        (result,) = model.read([Request(f"{number} {QUESTIONS[2]}", taps=[Tap([0])])])
    assert model.scheduler._cache.pool._used <= 64 + 2 * result.prompt_tokens
    assert_idle(model)


def test_a_reply_ends_where_the_context_does(model):
    room = CONTEXT - len(model.template.render(Request("Why?").messages()).tokens)
    result = model.generate(
        "Why?", reply="#" * (room - 2), temperature=0, taps=[Tap([1], Span.REPLY, mean=False)]
    )
    assert (result.finish, len(result.tokens), len(result.readings[0])) == ("length", room, room)


def test_abandoned_requests_free_their_slots(model):
    model.scheduler.budget = replace(model.scheduler.budget, requests=2)
    results = model.as_completed("generate", mixed_requests())
    next(results)
    results.close()
    assert_idle(model)


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
@pytest.mark.parametrize("span", [Span.SYSTEM, Span.REPLY])
@pytest.mark.parametrize("where", ["tap", "operation"])
def test_an_exception_leaks_nothing_and_spoils_no_later_request(
    model, network, tokenizer, where, span, error
):
    def fail(*_):
        raise error

    faults = {
        "tap": {"taps": [Tap([1], span, transform=fail)]},
        "operation": {"edits": [Edit((Change(1, span, fail, 1),))]},
    }
    model.scheduler.budget = replace(model.scheduler.budget, requests=4)
    with pytest.raises(error):
        model.generate_batch([*mixed_requests(), Request("Why?", PIRATE, **faults[where])])
    assert_idle(model)
    expected = load(network, tokenizer).generate_batch(mixed_requests())
    assert_same_results(model.generate_batch(mixed_requests()), expected)


def test_threads_get_their_own_results(model):
    batches = [[replace(r, prompt=f"{number} {r.prompt}") for r in mixed_requests()] for number in range(4)]
    expected = [model.generate_batch(batch) for batch in batches]
    model.scheduler.budget = replace(model.scheduler.budget, requests=6)
    start = Barrier(len(batches))

    def run(batch):
        start.wait()
        return [model.generate_batch(batch) for _ in range(3)]

    with ThreadPoolExecutor(len(batches)) as threads:
        for rounds, wanted in zip(threads.map(run, batches), expected, strict=True):
            for results in rounds:
                assert_same_results(results, wanted)
    assert_idle(model)


def test_requests_that_another_caller_finished_are_still_returned(model):
    expected = model.generate_batch(mixed_requests())
    paused = model.as_completed("generate", mixed_requests())
    results = dict([next(paused)])
    model.generate(QUESTIONS[0], temperature=0, max_tokens=20)
    results.update(paused)
    assert_same_results([results[index] for index in range(len(expected))], expected)


def test_a_reading_is_an_ordinary_tensor_of_its_own(model):
    request = Request("Why?", PIRATE, taps=[Tap([2], Span.SYSTEM, mean=False)])
    (reading,) = model.read([request])[0].readings
    expected = reading.clone()
    torch.nn.Linear(HIDDEN_SIZE, 1)(reading).sum().backward()
    reading.zero_()
    assert torch.equal(model.read([request])[0].readings[0], expected)


def test_a_transform_acts_on_each_token_before_the_mean(model, reference):
    request = Request(QUESTIONS[0], taps=[Tap([1, 3], transform=lambda hidden: hidden[:, :5].relu())])
    assert_close(model.read([request])[0].readings, reference.read(request))


def test_nothing_to_do_gives_nothing(model):
    assert model.generate_batch([]) == []
    (result,) = model.score([Request("Why?", taps=[Tap([1], Span.REPLY), Tap([1], Span.REPLY, mean=False)])])
    assert result.log_probs == ()
    assert result.readings[0].isnan().all()
    assert result.readings[1].shape == (0, 1, HIDDEN_SIZE)
