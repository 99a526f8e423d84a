"""Estimators for scikit-learn."""

from paddlish.extras import require_extra

require_extra("sklearn", "sklearn", "an estimator")
