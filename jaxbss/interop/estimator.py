"""A scikit-learn transformer."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags, check_array, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from jaxbss.checks import instantaneous_method
from jaxbss.entrance import separate
from jaxbss.errors import InputError
from jaxbss.methods.base import SEED, Method

_FLOATS = (np.float64, np.float32)


class ICA(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Any instantaneous method, with the interface of `sklearn.decomposition.FastICA`.

    Args:
        n_components: How many sources; `"auto"` counts them. Left out, the data's rank.
        method: A name or a method object, such as `jaxbss.Picard(orthogonal=False)`.
        max_iter, tol: Replace the method's `iterations` and `tolerance`.
        random_state: Seeds the start. Left out it is 0, so that fits repeat.

    Attributes:
        components_: The unmixing matrix, `(n_components, n_features)`.
        mixing_: `(n_features, n_components)`.
        mean_: `(n_features,)`.
        n_iter_: How many iterations ran.
        separator_: The same fit as a jaxbss separator.
    """

    def __init__(
        self,
        n_components: float | str | None = None,
        method: str | Method = "picard",
        *,
        max_iter: int | None = None,
        tol: float | None = None,
        random_state: Any = None,
    ) -> None:
        self.n_components = n_components
        self.method = method
        self.max_iter = max_iter
        self.tol = tol
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the unmixing of `(n_samples, n_features)`. `y` is ignored."""
        X = validate_data(self, X, dtype=_FLOATS, ensure_min_samples=2, ensure_min_features=2)
        limits = {"iterations": self.max_iter, "tolerance": self.tol}
        given: dict[str, Any] = {name: value for name, value in limits.items() if value is not None}
        seed = int(check_random_state(self.random_state or 0).randint(int(SEED.most)))
        method = instantaneous_method(self.method, "ICA")
        result = separate(X, method, sources=self.n_components, seed=seed, **given)
        separator: Any = result.separator
        self.separator_, self.n_iter_ = separator, int(result.iterations)
        self.components_ = np.array(separator.unmixing, X.dtype)
        self.mixing_ = np.array(separator.mixing, X.dtype)
        self.mean_ = np.asarray(separator.origin, X.dtype).sum(0)
        return self

    def transform(self, X: Any) -> np.ndarray:
        """The sources, `(n_samples, n_components)`, in the precision of `X`."""
        check_is_fitted(self)
        X = validate_data(self, X, dtype=_FLOATS, reset=False)
        return ((X - self.mean_) @ self.components_.T).astype(X.dtype, copy=False)

    def inverse_transform(self, X: Any) -> np.ndarray:
        """The mixture of the sources `X`, `(n_samples, n_features)`."""
        check_is_fitted(self)
        X = check_array(X, dtype=_FLOATS)
        if X.shape[1] != self._n_features_out:
            raise InputError(f"X has {X.shape[1]} sources, but ICA found {self._n_features_out}.")
        return (X @ self.mixing_.T + self.mean_).astype(X.dtype, copy=False)

    @property
    def _n_features_out(self) -> int:
        return len(self.components_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
