"""`--job=train`: passes over the training data, with their log lines, tests and saves."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace

from paddlish.caching import cached_property
from paddlish.checkpoint.manifest import Position
from paddlish.data.chunks import BatchGroup
from paddlish.errors import DataError, PaddlishError
from paddlish.extras import require_extra
from paddlish.training.best_model import MonitoredMetric, starting_best
from paddlish.training.checkpointer import Checkpointer
from paddlish.training.evaluation import Tester
from paddlish.training.job import Job
from paddlish.training.logging.events import Event, EventKind, metric_values
from paddlish.training.logging.metric_logger import MetricLogger
from paddlish.training.logging.progress import mean_cost
from paddlish.training.metrics import Metrics
from paddlish.training.options import OptionError
from paddlish.training.signals import Stopped, StopSignals
from paddlish.training.state import PassMetrics, TrainingState, build_state
from paddlish.training.steps_per_call import StepsPerCall, batches_until, is_due

logger = logging.getLogger("paddlish")


def run(job: Job) -> None:
    options = job.options
    metric = _monitored_metric(job)
    if options.tensorboard:
        require_extra("tensorboard", "tensorboardX", "--tensorboard")
    checkpointer = Checkpointer(job)
    best = starting_best(job, metric)
    with job.new_executor() as executor, ExitStack() as stack:
        state = build_state(job, executor, best)
        checkpointer.restore(state)
        checkpointer.take_save_dir(state)
        metric_logger = None
        if job.save_dir:
            metric_logger = MetricLogger(options.save_dir, tensorboard=options.tensorboard)
            stack.callback(metric_logger.close)
        signals = stack.enter_context(StopSignals(job.progress.on_stop, job.group))
        try:
            _Trainer(job, state, checkpointer, metric, signals, metric_logger).train()
            signals.check()
        except Stopped as stop:
            logger.info("Stopping on %s", stop)
            checkpointer.save(state)
            raise
    if job.save_dir:
        job.save_dir.finish()


def _monitored_metric(job: Job) -> MonitoredMetric:
    options = job.options
    if job.held_out is None and (options.early_stopping or options.metric):
        flag = "--early_stopping" if options.early_stopping else "--metric"
        raise OptionError(f"{flag} needs a test_list in define_py_data_sources2")
    # A continued run must not lose its best model because the flag was left out.
    inherited = job.start.manifest.best.metric if job.start.manifest else ""
    return MonitoredMetric.parse(options.metric or inherited, (job.held_out or job.data).network)


class _Trainer:
    """The training loop."""

    def __init__(
        self,
        job: Job,
        state: TrainingState,
        checkpointer: Checkpointer,
        metric: MonitoredMetric,
        signals: StopSignals,
        metric_logger: MetricLogger | None,
    ) -> None:
        self._job, self._checkpointer, self._metric = job, checkpointer, metric
        self._signals, self._metric_logger = signals, metric_logger
        self._options = options = job.options
        self._state = state
        self._learner = self._state.learner
        self._end = options.start_pass + options.num_passes
        self._tester = self._learner.tester(job.held_out.network) if job.held_out else None
        self._group = job.group
        self._train_steps = StepsPerCall(group=job.group)
        self._test_steps = StepsPerCall(group=job.group)
        self._periods = (options.log_period, options.test_period, options.saving_period_by_batches)
        self._average_period = options.average_test_period
        if self._average_period and job.model.settings.averaging is None:
            logger.warning("--average_test_period has no effect without a ModelAverage")
            self._average_period = 0

    def train(self) -> None:
        state = self._state
        self._job.progress.on_start(state.position.next_pass, self._end)
        if state.position.test_owed:
            self._test_and_save()
        if state.position.next_pass >= self._end:
            logger.info("There is nothing left to train, as --num_passes is %d", self._end)
        while state.position.next_pass < self._end and not self._ends_early:
            self._train_pass(state.position.next_pass)
        if self._is_out_of_patience:
            logger.info(
                "Stopping early after %s: %d test(s) have not improved on %s=%s",
                *(state.position, state.best.tests_since, self._metric.name, state.best.figure),
            )
        elif self._stop_requested:
            logger.info("Stopping after %s, as the callback asks", state.position)
            self._checkpointer.save(self._state)

    @property
    def _ends_early(self) -> bool:
        return self._is_out_of_patience or self._stop_requested

    @property
    def _stop_requested(self) -> bool:
        return self._group.broadcast(self._job.progress.stop_requested)

    @property
    def _is_out_of_patience(self) -> bool:
        return 0 < self._options.early_stopping <= self._state.best.tests_since

    def _train_pass(self, pass_id: int) -> None:
        state, data = self._state, self._job.data
        if state.position.batch is None:
            state.metrics, state.file_shards = PassMetrics(), data.file_shards
            self._learner.start_pass(pass_id)
        metrics = state.metrics
        with (
            data.read_pass(
                pass_id,
                another_follows=pass_id + 1 < self._end,
                file_shards=state.file_shards,
                waits=self._signals.interruptible,
            ) as batch_groups,
            self._job.progress.track_pass(
                f"Pass {pass_id}", data.known_size, training=True, before=metrics.total
            ) as advance,
        ):
            groups = self._train_steps.batch_groups(
                _skip_trained(metrics.total, batch_groups), lambda _: self._max_group_size()
            )
            for batches in self._signals.checking(groups):
                self._train(batches)
                counts = self._learner.batches_done, self._learner.samples_done
                state.position = Position(pass_id, metrics.total.batches, *counts)
                advance(metrics.total)
                self._do_periodic_work()
                if self._ends_early:
                    return
        self._learner.end_pass()
        state.position = replace(state.position, batch=None)
        total = metrics.total
        logger.info(
            " Pass=%d Batch=%d samples=%d AvgCost=%g Eval: %s",
            *(pass_id, total.batches, total.size, mean_cost(total), total.evaluations()),
        )
        self._emit_event("pass", total)
        self._test_and_save()

    def _emit_event(self, kind: EventKind, metrics: Metrics, recent: Metrics | None = None) -> None:
        position, batch = self._state.position, self._state.metrics.total.batches
        # A checkpoint between passes has no batch count for a test that a stop postponed.
        if not batch and self._metric_logger:
            batch = self._metric_logger.batch_at(position.batches_done)
        place = position.pass_id, batch, position.batches_done
        event = Event(kind, *place, metrics.size, mean_cost(metrics), metric_values(metrics))
        if recent is not None:
            event = replace(
                event, current_cost=mean_cost(recent), current_figures=metric_values(recent)
            )
        if self._metric_logger:
            self._metric_logger.log(event)
        self._job.progress.on_event(event)

    def _max_group_size(self) -> int:
        """The cap on the next batch group. Statistics and averaged metrics need groups of one."""
        done = self._state.metrics.total.batches
        if self._tests_average(done):
            return 1
        max_size = batches_until(done, self._periods)
        if period := self._options.show_parameter_stats_period:
            return min(max_size, max(1, batches_until(done, [period]) - 1))
        return max_size

    def _tests_average(self, done: int) -> bool:
        period = self._average_period
        return period > 0 and done % period >= period - self._options.log_period

    def _train(self, batches: BatchGroup) -> None:
        metrics = self._state.metrics
        if self._tests_average(metrics.total.batches):
            self._average_tester.start()
            metrics.averaged += self._average_tester.test(batches)
        if is_due(metrics.total.batches + 1, self._options.show_parameter_stats_period):
            new, statistics = self._learner.train_with_statistics(batches)
        else:
            new, statistics = self._learner.train(batches), {}
        metrics.total += new
        metrics.recent += new
        for name, stats in statistics.items():
            columns = "".join(f" {key}={value:<11g}" for key, value in stats.items())
            logger.info("%-20s%s", name, columns)

    def _do_periodic_work(self) -> None:
        options, metrics = self._options, self._state.metrics
        done = metrics.total.batches
        if is_due(done, options.log_period):
            _log_batch(metrics.total, metrics.recent)
            self._emit_event("batch", metrics.total, metrics.recent)
            metrics.recent = Metrics()
        if is_due(done, self._average_period):
            averaged, metrics.averaged = metrics.averaged, Metrics()
            logger.info(
                " Averaged parameter: cost=%g Eval: %s", mean_cost(averaged), averaged.evaluations()
            )
        if is_due(done, options.saving_period_by_batches) or is_due(done, options.test_period):
            self._test_and_save()
        if self._checkpointer.is_overdue:
            self._checkpointer.save(self._state)

    def _test_and_save(self) -> None:
        state, checkpointer = self._state, self._checkpointer
        state.position = replace(state.position, test_owed=True)
        try:
            metrics = self._test()
        except PaddlishError as error:
            if self._group.regroup(error):
                checkpointer.save(state)  # An error in the test data must not lose the training.
            raise
        state.position = replace(state.position, test_owed=False)

        saves = self._is_time_to_save()
        # `best` has to be a saved model, so a test counts only if its model can become one.
        if metrics.batches and (saves or self._options.early_stopping):
            if self._group.is_root:
                state.best = self._metric.update_best(
                    state.best, metrics, checkpointer.serial_of(state)
                )
            state.best = self._group.broadcast(state.best)
            saves |= state.best.tests_since == 0 or self._is_out_of_patience
        if saves:
            checkpointer.save(state)

    def _is_time_to_save(self) -> bool:
        position, options = self._state.position, self._options
        if position.batch is not None:
            return is_due(position.batch, options.saving_period_by_batches)
        return position.next_pass >= self._end or is_due(position.pass_id, options.saving_period)

    def _test(self) -> Metrics:
        dataset, tester, position = self._job.held_out, self._tester, self._state.position
        metrics = Metrics()
        if dataset is None or tester is None:
            return metrics
        tester.start()
        another_follows = position.batch is None and position.next_pass < self._end
        with (
            dataset.read_pass(
                position.pass_id, another_follows=another_follows, waits=self._signals.interruptible
            ) as batch_groups,
            self._job.progress.track_pass("Test", dataset.known_size, training=False) as advance,
        ):
            for batches in self._signals.checking(self._test_steps.batch_groups(batch_groups)):
                metrics += tester.test(batches)
                advance(metrics)
        if metrics.batches:  # Otherwise the data loader has warned of it.
            logger.info(
                " Test samples=%d cost=%g Eval: %s",
                *(metrics.size, mean_cost(metrics), metrics.evaluations()),
            )
            self._emit_event("test", metrics)
        return metrics

    @cached_property
    def _average_tester(self) -> Tester:
        return self._learner.tester(self._job.data.network)


def _skip_trained(trained: Metrics, batch_groups: Iterable[BatchGroup]) -> Iterator[BatchGroup]:
    """Read a pass from its start, and skip the batches that are already trained."""
    batches_left, samples_left = trained.batches, trained.size
    for batches in batch_groups:
        skipped = min(batches_left, len(batches))
        batches_left -= skipped
        samples_left -= int(batches.sizes[:skipped].sum())
        if skipped < len(batches):
            if samples_left:
                break
            yield batches.between(skipped, len(batches))
    if batches_left or samples_left:
        raise DataError(
            f"the training data has changed: the checkpoint was saved after {trained.batches} "
            f"batches with {trained.size} samples, and this pass does not begin with those; "
            "restore the data, or go back to the start of the pass with --start_pass"
        )


def _log_batch(total: Metrics, recent: Metrics) -> None:
    logger.info(
        " Batch=%d samples=%d AvgCost=%g CurrentCost=%g Eval: %s CurrentEval: %s",
        *(total.batches, total.size, mean_cost(total), mean_cost(recent)),
        *(total.evaluations(), recent.evaluations()),
    )
