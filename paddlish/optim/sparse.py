"""Paddle's `sparse_update` for embedding tables: idle rows take no optimizer steps."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from paddlish.engine.parameters import Gradient, ParameterStore
from paddlish.graph.settings import Settings
from paddlish.jit.language import inline
from paddlish.kernels.optim import sparse
from paddlish.kernels.optim.step import STEP, Hyperparameters
from paddlish.optim.dense import ROW_ACCESS, DenseParameter, RowReader
from paddlish.runtime.buffers import View, words
from paddlish.runtime.executor import Executor
from paddlish.runtime.tape import WORK_PER_ELEMENT, Tape


class SparseTable(DenseParameter):
    """Follows `sparse_update`, where that differs from dense training."""

    mode = "sparse_update"

    def __init__(
        self,
        values: NDArray[Any],
        settings: Settings,
        hyper: Hyperparameters,
        clock: NDArray[np.float64],
    ) -> None:
        super().__init__(values, settings, hyper, clock)
        self.is_row_wise = True
        self._decayed_until = words(0)
        self._bookkeeping = np.zeros((len(values), 1), np.int64), self._decayed_until, hyper, clock
        self._state = values, self.velocity, self._moment_views
        self._sparse_momentum = settings.optimizer.sparse_momentum
        self._scale = inline(type(settings.optimizer).sparse_scale), self.method.optimizer
        self._work = ROW_ACCESS + 5 * WORK_PER_ELEMENT * values.shape[1]

    def record_update(self, tape: Tape, gradient: Gradient | None) -> None:
        if gradient:
            arguments = (
                gradient.values,
                gradient.ids,
                *self._state,
                *self._bookkeeping,
                self._sparse_momentum,
            )
            tape.call(sparse.update_rows, self.method, *arguments, work=self._work)

    def state(self) -> dict[str, NDArray[Any]]:
        return super().state() | {"last": self._bookkeeping[0], "paid": self._decayed_until}

    def end_pass(self, executor: Executor) -> None:
        if self.hyper.l1 or self.hyper.l2:
            tape = Tape()
            arguments = *self._scale, self.values, self._moment_views, *self._bookkeeping
            tape.call(sparse.apply_pending_decay, *arguments, work=self._work)
            executor.link(tape).run()
            self._decayed_until[0] = self.clock[STEP]

    def materialized(self) -> ParameterStore:
        return RowReader(self.values, self._read_materialized)

    def _read_materialized(self, tape: Tape, out: View, ids: View) -> None:
        arguments = out, ids, *self._state, *self._bookkeeping, self._sparse_momentum
        tape.call(sparse.read_materialized, *self._scale, *arguments, work=self._work)
