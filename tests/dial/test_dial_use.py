"""A dial at work: alone, with others, in a sweep, from a file and in a user's own calls."""

import math
from dataclasses import replace
from itertools import takewhile

import pytest
import torch
from fitting import CAREFUL, PIRATE, QUESTION, QUESTIONS, by_hand, greedy
from reference import Reference, assert_close, assert_same_results
from tiny import END, EOS, FAMILIES, tiny_network, tiny_tokenizer

import mien
from mien.dial.record import DIAL_FORMAT


def own_greedy_reply(reference):
    request = greedy()
    prompt = torch.tensor([reference.prompt(request)[0]])
    output = reference.network.generate(prompt, max_new_tokens=request.sampling.max_tokens, do_sample=False)
    return tuple(takewhile(lambda token: token not in (EOS, END), output[0, prompt.shape[1] :].tolist()))


@pytest.mark.parametrize("family", FAMILIES)
def test_every_family_matches_transformers_and_the_reference(fitted, family):
    reference = Reference(tiny_network(family), tiny_tokenizer())
    model = mien.load(reference.network, reference.tokenizer)
    dial = by_hand(fitted, model)
    requests = [greedy(dial.at(strength)) for strength in (1, -1, 0, 2)]
    unedited, *edited = model.generate_batch(requests)
    assert unedited.tokens == own_greedy_reply(reference)
    for request, reply in zip(requests[1:], edited, strict=True):
        assert reply.tokens == reference.generate(request)
        expected = reference.score(replace(request, reply=reply.tokens))
        assert_close(list(reply.log_probs[: len(expected)]), expected)
        assert reply.log_probs != pytest.approx(unedited.log_probs, abs=1e-3)


@pytest.mark.parametrize("strengths", [(0, 0.5), (2, -1), (2, 1.5)])
def test_several_dials_act_in_either_order(dial, model, reference, strengths):
    other = by_hand(dial, model, seed=50, persona=CAREFUL)
    first, second = dial.at(strengths[0]), other.at(strengths[1])
    both, swapped, alone = model.generate_batch([greedy(first, second), greedy(second, first), greedy(first)])
    assert_same_results([both], [swapped])
    assert both.tokens == reference.generate(greedy(first, second))
    assert both.log_probs != pytest.approx(alone.log_probs, abs=1e-3)


@pytest.mark.parametrize("strength", [-1, 0, 1, 2])
def test_a_dial_acts_in_a_users_own_generate_call(dial, model, reference, strength):
    with mien.apply_edits(reference.network, [dial.at(strength)]):
        reply = own_greedy_reply(reference)
    assert reply == model.generate_batch([greedy(dial.at(strength))])[0].tokens


def test_the_persona_is_the_default_system_prompt(dial, model):
    with_dial = model.generate_batch(greedy(dial.at(1), system=system) for system in (None, CAREFUL, ""))
    without = model.generate_batch(greedy(system=system) for system in (PIRATE, CAREFUL, None))
    assert_same_results(with_dial, without)


def test_a_saved_dial_gives_the_same_replies(dial, model, tmp_path):
    dial.save(str(tmp_path / "pirate.dial"))
    loaded = mien.load_dial(str(tmp_path / "pirate.dial"))
    assert loaded.record == dial.record
    assert_same_results(*(model.generate_batch(greedy(d.at(s)) for s in (-1, 0, 2)) for d in (loaded, dial)))


def test_a_file_whose_tensors_do_not_match_its_record(dial, tmp_path):
    DIAL_FORMAT.write(tmp_path / "hollow.dial", dial.record, {})
    with pytest.raises(mien.MienError, match="tensors do not match"):
        mien.load_dial(tmp_path / "hollow.dial")


def test_other_weights_need_permission_and_another_shape_is_refused(dial):
    allowed = replace(dial, allow_finetuned=True)
    descendant = mien.load(tiny_network(seed=1), tiny_tokenizer())
    with pytest.raises(mien.MienError, match="weights differ"):
        descendant.generate_batch([greedy(dial.at(0))])
    assert descendant.generate_batch([greedy(allowed.at(0))])
    with pytest.raises(mien.MienError, match="Make it again"):
        mien.load(tiny_network(num_hidden_layers=5), tiny_tokenizer()).generate_batch([greedy(allowed.at(0))])


@pytest.mark.parametrize("strength", [math.nan, math.inf, -math.inf, 1e300])
def test_a_strength_that_is_not_finite(dial, strength):
    with pytest.raises(mien.MienError, match="finite"):
        dial.at(strength)


@pytest.mark.filterwarnings("error::mien.errors.MienWarning")
@pytest.mark.parametrize(("edge", "beyond"), [(-1, -1.5), (2, 3)])
def test_a_strength_outside_the_safe_range_warns_and_runs(dial, model, edge, beyond):
    dial.at(edge)
    with pytest.warns(mien.MienWarning, match="outside the safe range, -1 to 2"):
        edit = dial.at(beyond)
    assert model.generate(QUESTION, edits=[edit], max_tokens=3).finish


def test_a_sweep_equals_separate_calls(dial, model):
    prompts, sampling = QUESTIONS[:3], {"max_tokens": 8, "seed": 3}
    sweep = mien.sweep_dial(model, dial, prompts, [2, -1, 1, 0, 2.0], **sampling)
    assert list(sweep.replies) == [point.strength for point in sweep.summary] == [2, -1, 1, 0]
    for strength, replies in sweep.replies.items():
        assert_same_results(
            replies, [model.generate(p, edits=[dial.at(strength)], **sampling) for p in prompts]
        )


def test_a_sweep_spans_the_safe_range_by_default(dial, model):
    sweep = mien.sweep_dial(model, dial, QUESTION, max_tokens=1)
    assert sweep.prompts == [QUESTION]
    assert (min(sweep.replies), max(sweep.replies)) == dial.safe_range


@pytest.mark.parametrize(("prompts", "strengths"), [([], [1]), ([QUESTION], [])])
def test_an_empty_sweep(dial, model, prompts, strengths):
    with pytest.raises(mien.MienError, match="at least one"):
        mien.sweep_dial(model, dial, prompts, strengths)
