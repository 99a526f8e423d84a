"""`--job=train`: passes over the training data, with their log lines, tests and saves."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import closing, nullcontext
from dataclasses import replace
from functools import cached_property

from paddlish.checkpoint.manifest import Position
from paddlish.data.packed import Batches
from paddlish.errors import DataError, PaddlishError
from paddlish.extras import require_extra
from paddlish.runtime.executor import Machine
from paddlish.training.best_model import Metric
from paddlish.training.checkpointer import Checkpoints, PassScores
from paddlish.training.evaluation import Tester
from paddlish.training.jobs.context import Job
from paddlish.training.logging.events import Event, EventKind, figures_of
from paddlish.training.logging.metric_logger import Journal
from paddlish.training.logging.progress import mean_cost
from paddlish.training.metrics import Scores
from paddlish.training.options import OptionError
from paddlish.training.signals import Stopped, StopSignals
from paddlish.training.steps_per_call import Pacer, batches_until, is_due

logger = logging.getLogger("paddlish")


def run(job: Job, machine: Machine) -> None:
    options = job.options
    if job.held_out is None and (options.early_stopping or options.metric):
        flag = "--early_stopping" if options.early_stopping else "--metric"
        raise OptionError(f"{flag} needs a test_list in define_py_data_sources2")
    # A forgotten flag must not cost a continued run its best model.
    inherited = job.start.manifest.best.metric if job.start.manifest else ""
    metric = Metric.named(options.metric or inherited, (job.held_out or job.data).network)
    if options.tensorboard:
        require_extra("tensorboard", "tensorboardX", "--tensorboard")
    checkpoints = Checkpoints(job, machine, metric)
    journal = Journal(options.save_dir, tensorboard=options.tensorboard) if job.save_dir else None
    with (
        closing(journal) if journal else nullcontext(),
        StopSignals(job.progress.note_stop, job.team) as signals,
    ):
        try:
            _Trainer(job, checkpoints, metric, signals, journal).train()
            signals.check()
        except Stopped as stop:
            logger.info("Stopping on %s", stop)
            checkpoints.save()
            raise


class _Trainer:
    def __init__(
        self,
        job: Job,
        checkpoints: Checkpoints,
        metric: Metric,
        signals: StopSignals,
        journal: Journal | None,
    ) -> None:
        self._job, self._checkpoints, self._metric = job, checkpoints, metric
        self._signals, self._journal = signals, journal
        self._options = options = job.options
        self._run = checkpoints.run
        self._learner = self._run.learner
        self._end = options.start_pass + options.num_passes
        self._tester = self._learner.tester(job.held_out.network) if job.held_out else None
        self._team = job.team
        self._pacer = Pacer(team=job.team)
        self._test_pacer = Pacer(team=job.team)
        self._periods = (options.log_period, options.test_period, options.saving_period_by_batches)
        self._average_period = options.average_test_period
        if self._average_period and job.model.settings.averaging is None:
            logger.warning("--average_test_period has no effect without a ModelAverage")
            self._average_period = 0

    def train(self) -> None:
        run = self._run
        if run.position.test_owed:
            self._test_and_save()
        if run.position.next_pass >= self._end:
            logger.info("There is nothing left to train, as --num_passes is %d", self._end)
        while run.position.next_pass < self._end and not self._ends_early:
            self._train_pass(run.position.next_pass)
        if self._has_stalled:
            logger.info(
                "Stopping early after %s: %d test(s) have not improved on %s=%s",
                *(run.position, run.best.tests_since, self._metric.name, run.best.figure),
            )
        elif self._has_seen_enough:
            logger.info("Stopping after %s, as the callback asks", run.position)
            self._checkpoints.save()

    @property
    def _ends_early(self) -> bool:
        return self._has_stalled or self._has_seen_enough

    @property
    def _has_seen_enough(self) -> bool:
        return self._team.decide(self._job.progress.has_seen_enough)

    @property
    def _has_stalled(self) -> bool:
        return 0 < self._options.early_stopping <= self._run.best.tests_since

    def _train_pass(self, pass_id: int) -> None:
        run, data = self._run, self._job.data
        if run.position.batch is None:
            run.scores, run.shares = PassScores(), data.shares
            self._learner.start_pass(pass_id)
        scores = run.scores
        with (
            data.reading(
                pass_id,
                another_follows=pass_id + 1 < self._end,
                shares=run.shares,
                waits=self._signals.awaiting,
            ) as source,
            self._job.progress.showing(
                f"Pass {pass_id}", data.known_size, training=True, before=scores.whole
            ) as advance,
        ):
            runs = self._pacer.runs(_after(scores.whole, source), lambda _: self._longest_run())
            for batches in self._signals.watching(runs):
                self._train(batches)
                counts = self._learner.batches_done, self._learner.samples_done
                run.position = Position(pass_id, scores.whole.batches, *counts)
                advance(scores.whole)
                self._do_periodic_work()
                if self._ends_early:
                    return
        self._learner.end_pass()
        run.position = replace(run.position, batch=None)
        whole = scores.whole
        logger.info(
            " Pass=%d Batch=%d samples=%d AvgCost=%g Eval: %s",
            *(pass_id, whole.batches, whole.size, mean_cost(whole), whole.evaluations()),
        )
        self._note("pass", whole)
        self._test_and_save()

    def _note(self, kind: EventKind, scores: Scores, recent: Scores | None = None) -> None:
        position, batch = self._run.position, self._run.scores.whole.batches
        # A checkpoint between passes has no count of batches for a test that a stop put off.
        if not batch and self._journal:
            batch = self._journal.batch_at(position.batches_done)
        place = position.pass_id, batch, position.batches_done
        event = Event(kind, *place, scores.size, mean_cost(scores), figures_of(scores))
        if recent is not None:
            event = replace(
                event, current_cost=mean_cost(recent), current_figures=figures_of(recent)
            )
        if self._journal:
            self._journal.note(event)
        self._job.progress.note(event)

    def _longest_run(self) -> int:
        """Statistics and averaged scores are taken from batches that train on their own."""
        done = self._run.scores.whole.batches
        if self._scores_average(done):
            return 1
        longest = batches_until(done, self._periods)
        if period := self._options.show_parameter_stats_period:
            return min(longest, max(1, batches_until(done, [period]) - 1))
        return longest

    def _scores_average(self, done: int) -> bool:
        period = self._average_period
        return period > 0 and done % period >= period - self._options.log_period

    def _train(self, batches: Batches) -> None:
        scores = self._run.scores
        if self._scores_average(scores.whole.batches):
            self._average_tester.start()
            scores.averaged += self._average_tester.test(batches)
        if is_due(scores.whole.batches + 1, self._options.show_parameter_stats_period):
            new, statistics = self._learner.train_with_statistics(batches)
        else:
            new, statistics = self._learner.train(batches), {}
        scores.whole += new
        scores.recent += new
        for name, figures in statistics.items():
            columns = "".join(f" {key}={figure:<11g}" for key, figure in figures.items())
            logger.info("%-20s%s", name, columns)

    def _do_periodic_work(self) -> None:
        options, scores = self._options, self._run.scores
        done = scores.whole.batches
        if is_due(done, options.log_period):
            _log_batch(scores.whole, scores.recent)
            self._note("batch", scores.whole, scores.recent)
            scores.recent = Scores()
        if is_due(done, self._average_period):
            averaged, scores.averaged = scores.averaged, Scores()
            logger.info(
                " Averaged parameter: cost=%g Eval: %s", mean_cost(averaged), averaged.evaluations()
            )
        if is_due(done, options.saving_period_by_batches) or is_due(done, options.test_period):
            self._test_and_save()
        if self._checkpoints.is_overdue:
            self._checkpoints.save()

    def _test_and_save(self) -> None:
        run, checkpoints = self._run, self._checkpoints
        run.position = replace(run.position, test_owed=True)
        try:
            scores = self._test()
        except PaddlishError as error:
            if self._team.regroup(error):
                checkpoints.save()  # A fault in the test data must not cost the training so far.
            raise
        run.position = replace(run.position, test_owed=False)

        saves = self._is_time_to_save()
        # `best` has to be a saved model, so a test counts only if its model can become one.
        if scores.batches and (saves or self._options.early_stopping):
            if self._team.leads:
                run.best = self._metric.judge(run.best, scores, checkpoints.serial)
            run.best = self._team.decide(run.best)
            saves |= run.best.tests_since == 0 or self._has_stalled
        if saves:
            checkpoints.save()

    def _is_time_to_save(self) -> bool:
        position, options = self._run.position, self._options
        if position.batch is not None:
            return is_due(position.batch, options.saving_period_by_batches)
        return position.next_pass >= self._end or is_due(position.pass_id, options.saving_period)

    def _test(self) -> Scores:
        feed, tester, position = self._job.held_out, self._tester, self._run.position
        scores = Scores()
        if feed is None or tester is None:
            return scores
        tester.start()
        another_follows = position.batch is None and position.next_pass < self._end
        with (
            feed.reading(
                position.pass_id, another_follows=another_follows, waits=self._signals.awaiting
            ) as source,
            self._job.progress.showing("Test", feed.known_size, training=False) as advance,
        ):
            for batches in self._signals.watching(self._test_pacer.runs(source)):
                scores += tester.test(batches)
                advance(scores)
        if scores.batches:  # Otherwise the source has warned of it.
            logger.info(
                " Test samples=%d cost=%g Eval: %s",
                *(scores.size, mean_cost(scores), scores.evaluations()),
            )
            self._note("test", scores)
        return scores

    @cached_property
    def _average_tester(self) -> Tester:
        return self._learner.tester(self._job.data.network)


def _after(trained: Scores, source: Iterable[Batches]) -> Iterator[Batches]:
    """Replay a pass, and give the batches that follow those already trained."""
    batches_left, samples_left = trained.batches, trained.size
    for run in source:
        skipped = min(batches_left, len(run))
        batches_left -= skipped
        samples_left -= int(run.sizes[:skipped].sum())
        if skipped < len(run):
            if samples_left:
                break
            yield run.between(skipped, len(run))
    if batches_left or samples_left:
        raise DataError(
            f"the training data has changed: the checkpoint was saved after {trained.batches} "
            f"batches with {trained.size} samples, and this pass does not begin with those; "
            "restore the data, or go back to the start of the pass with --start_pass"
        )


def _log_batch(whole: Scores, recent: Scores) -> None:
    logger.info(
        " Batch=%d samples=%d AvgCost=%g CurrentCost=%g Eval: %s CurrentEval: %s",
        *(whole.batches, whole.size, mean_cost(whole), mean_cost(recent)),
        *(whole.evaluations(), recent.evaluations()),
    )
