"""Fresh classifiers that ask whether two sets of activations can still be told apart."""

import warnings
from dataclasses import replace
from functools import partial

import numpy as np
import torch
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, cross_val_predict
from sklearn.neural_network import MLPClassifier
from sklearn.svm import SVC
from torch import Tensor

from mien.scoring.statistics import Estimate, estimate
from mien.studies.cells import Fit
from mien.studies.setup import Setup

PROBES = {
    "linear": partial(LogisticRegression, max_iter=1000),
    "RBF": SVC,
    "MLP": partial(MLPClassifier, (64,), random_state=0),
}

_FOLDS = 5
_PROMPTS = 120


def held_out(setup: Setup, fit: Fit) -> Fit:
    """The same contrast, on prompts that the fit never saw. Reading is cheap, so there are many."""
    items = setup.sample(setup.pool(), max(_PROMPTS, setup.size.count)).items
    return replace(fit, questions=tuple(item.prompt for item in items), given=None)


def probe_accuracy(name: str, persona: Tensor, neutral: Tensor) -> Estimate:
    """Cross-validated on sides [prompts, d], with both sides of a prompt in one fold."""
    # These probes do not care about a rotation, and the rows span far fewer dimensions than d.
    rows = PCA().fit_transform(torch.cat([persona, neutral]).double().numpy())
    labels, prompts = np.repeat([1, 0], len(persona)), np.tile(np.arange(len(persona)), 2)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        folds = GroupKFold(min(_FOLDS, len(persona)))
        guesses = cross_val_predict(PROBES[name](), rows, labels, groups=prompts, cv=folds)
    right = (guesses == labels).reshape(2, -1).T.astype(np.float64)
    return estimate(right, np.full_like(right, 0.5))
