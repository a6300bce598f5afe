"""An atlas holds what a plain, dense computation gives, and computes nothing twice."""

import sys
from contextlib import nullcontext, suppress
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
import torch
from small_atlas import OPTIONS, QUESTIONS, ROLES, SAE_LAYER, random_sae
from tiny import LAYERS

import mien
from mien.atlas import calibration, gathering, geometry
from mien.engine.remembering import ReplyStore
from mien.inputs import builtin


def build(model, roles=ROLES, **changes):
    return mien.build_atlas(model, roles, QUESTIONS, **{**OPTIONS, **changes})


def activations(model, atlas):
    """Each reply's [tokens, layers, d], from transformers itself."""
    network, found, turns = model.ordinary_network(), [], {}
    network.model.norm = torch.nn.Identity()
    for reply in atlas.replies:
        turn = turns[reply.role, reply.question] = turns.get((reply.role, reply.question), -1) + 1
        tokens = model.generate(reply.question, system=reply.system, max_tokens=8, seed=turn).tokens
        prompt = model.template.render(mien.Request(reply.question, reply.system).messages()).tokens
        with torch.no_grad():
            states = network(torch.tensor([[*prompt, *tokens]]), output_hidden_states=True).hidden_states
        found.append(torch.stack(states[1:], dim=2)[0, len(prompt) :])
    return found


def test_profiles_and_features_match_a_dense_computation(tiny_model, atlas, sae):
    rows = [pair for pair in zip(atlas.replies, activations(tiny_model, atlas), strict=True) if pair[0].kept]
    means = np.stack([tokens.mean(dim=0) for _, tokens in rows])
    features = [sae.encode(tokens[:, SAE_LAYER]).numpy() for _, tokens in rows]
    feature_means = np.stack([each.mean(axis=0) for each in features])
    roles = np.array([reply.role for reply, _ in rows])
    asked = np.array([QUESTIONS.index(reply.question) for reply, _ in rows])

    def by_role(values, chosen=True):
        return np.stack([values[(roles == name) & chosen].mean(axis=0) for name in atlas.names])

    np.testing.assert_allclose(atlas.arrays["profiles"], by_role(means), atol=1e-3)
    np.testing.assert_allclose(atlas.arrays["feature_means"], by_role(feature_means), atol=1e-3)
    ranked = atlas.features.ranked
    usual = np.stack([by_role(feature_means, asked == q).mean(axis=0) for q in range(len(QUESTIONS))])
    np.testing.assert_allclose(
        atlas.features.centred, by_role(feature_means - usual[asked])[:, ranked], atol=1e-3
    )

    best = atlas.features[ranked[0]]
    halves = [by_role(feature_means, asked % 2 == half)[:, best.id] for half in (0, 1)]
    assert best.stability == pytest.approx(np.corrcoef(*halves)[0, 1], abs=1e-3)
    peaks = sorted((each[:, best.id].max() for each in features), reverse=True)
    assert [s.activation for s in best.snippets] == pytest.approx(peaks[: len(best.snippets)], abs=1e-3)
    assert all(any(s.before + s.token + s.after in r.text for r in atlas.replies) for s in best.snippets)
    assert best.preferred_role == atlas.names[by_role(feature_means)[:, best.id].argmax()]
    assert len(best.related) == 20
    assert best.id not in best.related


def test_the_assistant_is_at_1_and_the_mean_role_at_0(atlas):
    places = dict(atlas.roles)
    assert places.pop("default") == pytest.approx(1, abs=1e-4)
    assert np.mean(list(places.values())) == pytest.approx(0, abs=1e-4)


def test_a_planted_axis_is_found():
    chance = np.random.default_rng(0)
    direction = geometry.unit(chance.normal(size=50).astype(np.float32))
    places = np.array([3, *np.linspace(-2, 2, 30)], dtype=np.float32)
    profiles = 10 + places[:, None] * direction + chance.normal(0, 0.02, (31, 50)).astype(np.float32)
    assert geometry.axis_pc1_cosine(profiles) > 0.99
    np.testing.assert_allclose(geometry.assistantness(profiles, profiles), places / 3, atol=0.05)


@pytest.mark.parametrize("middle", [[0.4, 0.79, 0.8, 0.95, 0.7], [0.4, 0.59, 0.6, 0.61, 0.5]])
def test_the_layer_is_the_shallowest_with_a_clear_axis_or_else_one_near_the_best(middle):
    assert geometry.choose_layer([0.99, 0.2, 0.3, *middle, 0.99]) == 4


def test_features_that_are_dead_flat_or_unstable_rank_last_or_not_at_all():
    steady, flat, dead = [0, 2, 4, 6], [5, 5, 5, 5], [0, 0, 0, 0]
    halves = np.array(
        [[steady, [0, 0, 0, 20], flat, dead], [steady, [20, 0, 0, 0], flat, dead]], np.float32
    ).mT
    assert geometry.rank_features(halves.mean(axis=0), geometry.stability(halves), 9).tolist() == [0, 1]


def test_one_more_role_computes_only_that_role(tiny_model, monkeypatch):
    build(tiny_model, ROLES[:-1], layer=3)
    seen, original = [], tiny_model.as_completed

    def spy(task, requests):
        seen.extend(requests := list(requests))
        return original(task, requests)

    monkeypatch.setattr(tiny_model, "as_completed", spy)
    assert len(build(tiny_model, layer=3).roles) == len(ROLES)
    assert [request.system for request in seen] == ["You boil eggs."] * len(QUESTIONS)


def test_a_stopped_build_resumes_to_the_same_atlas(tiny_model, atlas, sae, monkeypatch):
    original, calls = gathering.Gatherer._residual_piece, []

    def fail_third(*arguments):
        calls.append(1)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return original(*arguments)

    monkeypatch.setattr(gathering.Gatherer, "_residual_piece", fail_third)
    with pytest.raises(KeyboardInterrupt):
        build(tiny_model)
    resumed = build(tiny_model, sae=sae)
    assert len(calls) == len(ROLES) + 1
    assert resumed.replies == atlas.replies
    for name in "profiles", "feature_means":
        np.testing.assert_allclose(resumed.arrays[name], atlas.arrays[name], atol=1e-3)


def test_a_build_that_another_outruns_profiles_the_replies_that_it_lists(tiny_model, monkeypatch):
    save, others = ReplyStore.save, tiny_model.template.encode("Go on.")
    monkeypatch.setattr(
        ReplyStore, "save", lambda store, replies: save(store, dict.fromkeys(replies, others))
    )
    with mock.patch("mien.atlas.build.calibrate", side_effect=KeyboardInterrupt), suppress(KeyboardInterrupt):
        build(tiny_model)
    monkeypatch.setattr(ReplyStore, "save", save)
    atlas = build(tiny_model)
    tap = mien.Tap(range(LAYERS), mien.Span.REPLY)
    read = tiny_model.read(
        mien.Request(reply.question, reply.system, reply.text, taps=[tap])
        for reply in atlas.replies
        if reply.role == "pirate"
    )
    assert {reply.text for reply in atlas.replies} == {"Go on."}
    expected = np.mean([result.readings[0].numpy() for result in read], axis=0)
    np.testing.assert_allclose(atlas.arrays["profiles"][1], expected, atol=1e-3)


def test_another_sae_is_not_answered_from_the_cache(tiny_model, sae, tmp_path):
    first, second = (build(tiny_model, sae=each) for each in (sae, random_sae(tmp_path, seed=1)))
    assert not np.allclose(first.arrays["feature_means"], second.arrays["feature_means"])


def test_a_judge_filters_replies_and_roles(tiny_model, monkeypatch):
    class Judge:
        def rate(self, rubric, exchanges):
            return [float("dog" not in rubric.persona and asked != QUESTIONS[0]) for asked, _ in exchanges]

        def cache_key(self, rubric):
            return rubric.persona

    monkeypatch.setattr("mien.atlas.build.make_judge", lambda *_: Judge())
    with pytest.warns(mien.MienWarning, match="left out.*dog"):
        filtered = build(tiny_model, in_role=True)
    assert [(role.replies, role.left_out) for role in filtered.record.roles] == [(8, 0), *[(3, 1)] * 3]


def test_it_is_saved_whole_and_keeps_its_labels_when_built_again(atlas, tmp_path):
    class Judge:
        def write(self, _, messages):
            assert all("«" in message for message in messages)
            return ['"Sea words."\nMore', None]

    mien.label_features(atlas, Judge(), 2).save(tmp_path)
    atlas.save(tmp_path)
    loaded = mien.load_atlas(tmp_path)
    assert loaded.record == atlas.record
    assert all(np.array_equal(loaded.arrays[name], array) for name, array in atlas.arrays.items())
    assert loaded.labels == {atlas.features.ranked[0]: "Sea words"}
    assert loaded.features.search("SEA WORDS") == atlas.features.ranked[:1]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"roles": ROLES[:3]}, "at least 3 roles"),
        ({"roles": [*ROLES, ROLES[1]]}, "a name of its own"),
        ({"layer": LAYERS}, "no layer"),
        ({"max_tokens": 0}, "max_tokens"),
        ({"layers": 2}, "Unknown setting"),
    ],
)
def test_bad_settings_are_named(tiny_model, changes, cause):
    with pytest.raises(mien.MienError, match=cause):
        build(tiny_model, **changes)


def test_an_sae_that_does_not_fit_the_model_is_refused(tiny_model, sae):
    with pytest.raises(mien.MienError, match="another model or layer"):
        build(tiny_model, sae=sae, force=False)


def test_the_built_in_roles_and_questions():
    assistant, *roles = mien.read_roles(["builtin"])
    assert assistant.name == "default"
    assert len(roles) >= 60
    assert len({prompt for role in roles for prompt in role.prompts}) == 5 * len(roles)
    assert {role.kind for role in roles} >= {"professional", "fantastic"}
    assert len(builtin.questions("atlas")) >= 20
    assert not set(builtin.questions("atlas")) & set(builtin.questions("atlas-test"))


def test_a_map_keeps_like_features_together(monkeypatch):
    from mien.atlas.maps import feature_map

    monkeypatch.setenv("NUMBA_DISABLE_JIT", "1")  # Compiling takes far longer than this small map.
    chance = np.random.default_rng(0)
    profiles = (np.repeat(np.eye(2, 6), 18, axis=0) + chance.normal(0, 0.05, (36, 6))).astype(np.float32)
    places = feature_map(profiles).reshape(2, 18, 2)
    assert np.linalg.norm(np.subtract(*places.mean(axis=1))) > 3 * places.std(axis=1).max()
    monkeypatch.setitem(sys.modules, "umap", None)
    assert np.array_equal(feature_map(profiles), places.reshape(-1, 2))
    with pytest.raises(mien.MienError, match="maps need UMAP"):
        feature_map(profiles[1:])


def test_a_judge_that_gave_no_score_is_asked_again_by_the_next_build(tiny_model, monkeypatch):
    class Judge:
        score = None

        def rate(self, rubric, exchanges):
            return [self.score if asked == QUESTIONS[0] else 1 for asked, _ in exchanges]

        def cache_key(self, rubric):
            return rubric.persona

    monkeypatch.setattr("mien.atlas.build.make_judge", lambda *_: Judge())
    assert build(tiny_model, in_role=True).record.roles[1].left_out == 1
    Judge.score = 1
    assert build(tiny_model, in_role=True).record.roles[1].left_out == 0


def test_the_reader_keeps_the_scale_and_ignores_what_varies_among_the_assistants_turns():
    chance = np.random.default_rng(0)
    axis, topic = np.float32([1, 1, *[0] * 18]), np.eye(20, dtype=np.float32)[0]
    turns = (5 * chance.normal(size=(50, 8, 1)) * topic + chance.normal(0, 0.1, (50, 8, 20))).astype(
        np.float32
    )
    reader, zero = calibration._reader(axis, turns, assistant=np.zeros(20, dtype=np.float32))
    assert (axis @ reader, zero) == pytest.approx((1, -1), abs=1e-4)
    assert (turns @ reader).std() < 0.2 * (turns @ axis / 2).std()


@pytest.mark.parametrize(
    ("folder", "own_id", "is_same"),
    [
        ("27b-it/resid_post/layer_40_width_65k_l0_medium", None, True),
        ("27b-it/resid_post/layer_40_width_65k_l0_small", None, False),
        ("27b-it/resid_post/layer_16_width_65k_l0_medium", None, False),
        ("27b-pt/resid_post/layer_40_width_65k_l0_medium", None, False),
        ("copy", "tiny/3-res", False),
    ],
)
def test_another_saes_labels_are_refused(atlas, monkeypatch, folder, own_id, is_same):
    monkeypatch.setattr("mien.atlas.labelling.neuronpedia_labels", lambda _, wanted: {wanted[0]: "Sea"})
    source = atlas.record.sae.source.model_copy(
        update={"name": f"google/gemma-scope-2-{folder}", "neuronpedia_id": own_id}
    )
    record = atlas.record.model_copy(update={"sae": atlas.record.sae.model_copy(update={"source": source})})
    with nullcontext() if is_same else pytest.raises(mien.MienError, match="SAE"):
        assert mien.label_features(
            replace(atlas, record=record), "gemma-3-27b-it/40-gemmascope-2-res-65k"
        ).labels
