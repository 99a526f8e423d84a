"""Optimizers as users would write them."""

from paddlish.extend import BaseSGDOptimizer, sign, sqrt, where
from paddlish.trainer_config_helpers import AdamOptimizer


class SignOptimizer(BaseSGDOptimizer):
    """It has no state and no hyperparameter."""

    def update(self, w, g, moments, step):
        return sign(g), 1.0, ()


class NesterovOptimizer(BaseSGDOptimizer):
    """Its own `momentum` is not the parameters'."""

    moment_count = 1

    def __init__(self, momentum=0.9):
        self.momentum = momentum

    def update(self, w, g, moments, step):
        buffer = self.momentum * moments[0] + g
        return g + self.momentum * buffer, 1.0, (buffer,)


class AMSGradWOptimizer(AdamOptimizer):
    """It reads the weight and the step's number, and derives from a class with a catch-up rule."""

    moment_count = 3

    def __init__(self, betas=(0.9, 0.99), weight_decay=0.1):
        super().__init__()
        self.betas, self.weight_decay = betas, weight_decay

    def update(self, w, g, moments, step):
        m, u, largest = moments
        beta1, beta2 = self.betas
        m = beta1 * m + (1 - beta1) * g
        u = beta2 * u + (1 - beta2) * g * g
        largest = where(u > largest, u, largest)
        root = sqrt(largest / (1 - beta2**step.number)) + self.epsilon
        return m / (1 - beta1**step.number) / root + self.weight_decay * w, 1.0, (m, u, largest)
