"""What a GPU does differently: drawing ahead of the host, admitting in bursts, and running out of memory."""

from dataclasses import replace

import pytest
import torch
from reference import assert_same_results
from workloads import LONG_PERSONA, PIRATE, QUESTIONS, TAPS, assert_idle, greedy, mixed_requests

from mien.engine.loading import load
from mien.engine.options import Sampling
from mien.engine.request import Guidance, Request
from mien.errors import MienError


def drawing_ahead(model, ahead=True):
    model.scheduler.budget = replace(model.scheduler.budget, draws_ahead=ahead)
    return model


def varied_requests(model):
    """Some stop by themselves, at any step, and some are guided."""
    likely_end = {min(model.stop_tokens): 4.0}
    sampled = [
        Request(
            QUESTIONS[n % 4],
            PIRATE,
            taps=TAPS,
            sampling=Sampling(max_tokens=8, seed=n),
            logit_bias=likely_end,
        )
        for n in range(12)
    ]
    guided = [replace(request, guidance=Guidance("Be plain.", 2)) for request in sampled[:4]]
    return [*mixed_requests(), *sampled, *guided, Request("Why?", sampling=greedy(1))]


def test_drawing_ahead_changes_no_result(model, network, tokenizer):
    expected = drawing_ahead(load(network, tokenizer), False).generate_batch(varied_requests(model))
    assert len({len(result.tokens) for result in expected if result.finish == "stop"}) > 2
    assert_same_results(drawing_ahead(model).generate_batch(varied_requests(model)), expected)
    assert_idle(model)


def test_a_step_starts_before_the_host_has_the_last_token(model):
    draft = drawing_ahead(model).draft(Request("Why?", sampling=greedy(5)))
    draft.start()
    (job,) = model.scheduler.step()
    assert len(job.tokens) == job.prompt_length
    model.scheduler.step()
    assert len(job.tokens) == job.prompt_length + 1


def test_a_row_that_ran_past_the_end_is_not_kept_for_the_next_turn(model):
    with drawing_ahead(model).keeping_history():
        results = model.generate_batch(replace(each, taps=()) for each in varied_requests(model))
    assert "stop" in {result.finish for result in results}
    assert_idle(model)


def test_the_host_never_waits_for_the_whole_device_between_tokens(model, device):
    if device != "cuda":
        pytest.skip("needs CUDA")
    for request in mixed_requests():
        model.draft(
            replace(
                request, sampling=Sampling(max_tokens=20), logit_bias=dict.fromkeys(model.stop_tokens, -99)
            )
        ).start()
    for _ in range(3):
        model.scheduler.step()
    torch.cuda.set_sync_debug_mode("error")
    try:
        assert all(len(model.scheduler.step()) == 4 for _ in range(10))
    finally:
        torch.cuda.set_sync_debug_mode("default")


def test_a_decoding_batch_admits_in_bursts(model, monkeypatch):
    requests = [Request(f"Why {n}?", sampling=greedy(3 + n % 7)) for n in range(40)]
    runner, kinds = model.scheduler._runner, []
    run = runner.run
    monkeypatch.setattr(runner, "run", lambda step, pool: kinds.append(step.only_decodes) or run(step, pool))

    def generate(every):
        kinds.clear()
        model.scheduler.budget = replace(model.budget, requests=8, admits_every=every, spare_tokens=0)
        return model.generate_batch(requests), kinds.count(False)

    (expected, steady), (results, bursts) = generate(1), generate(8)
    assert_same_results(results, expected)
    assert bursts < steady / 2


def with_memory_for(model, monkeypatch, most_keys):
    """A step fails, after writing to the cache, when its requests hold more tokens than that."""
    runner, failures = model.scheduler._runner, []
    run = runner.run

    def limited(step, pool):
        logits = run(step, pool)
        if sum(len(piece.slots) for piece in step.pieces) > most_keys:
            failures.append(len(step.pieces))
            raise torch.OutOfMemoryError
        return logits

    monkeypatch.setattr(runner, "run", limited)
    return failures


@pytest.mark.parametrize("ahead", [False, True])
@pytest.mark.parametrize("task", ["generate_batch", "score", "read"])
def test_a_batch_that_runs_out_of_memory_goes_on_in_smaller_ones(model, monkeypatch, task, ahead):
    requests = [replace(each, sampling=Sampling(max_tokens=30)) for each in mixed_requests("The sea") * 2]
    expected, budget = getattr(drawing_ahead(model, ahead), task)(requests), model.budget
    # Generation fails midway, and the others at once.
    room = sum(result.prompt_tokens for result in expected) + (20 if task == "generate_batch" else -80)
    failures = with_memory_for(model, monkeypatch, room)
    assert_same_results(getattr(model, task)(requests), expected)
    assert failures
    assert model.scheduler._limits == budget
    assert_idle(model)


def test_only_a_request_that_fits_nowhere_fails(model, monkeypatch):
    with_memory_for(model, monkeypatch, 100)
    large, small = (model.stream("Why?", system=system, max_tokens=4) for system in (LONG_PERSONA, PIRATE))
    with pytest.raises(MienError, match="too little memory for one request"):
        large.result()
    assert small.result().finish
    assert_idle(model)
