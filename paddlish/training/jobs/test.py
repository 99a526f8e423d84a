"""`--job=test`: scores saved models on the test data, and can write their predictions."""

import logging
from contextlib import ExitStack, closing
from functools import partial

from paddlish.data.packed import Batches
from paddlish.runtime.executor import Machine
from paddlish.training.evaluation import Tester
from paddlish.training.jobs.context import Job
from paddlish.training.jobs.tested_models import tested_models
from paddlish.training.logging.events import Event, figures_of
from paddlish.training.logging.progress import mean_cost
from paddlish.training.metrics import Scores
from paddlish.training.predictions import PredictionFile, format_predictions
from paddlish.training.steps_per_call import Pacer, batches_until, is_due

logger = logging.getLogger("paddlish")


def run(job: Job, machine: Machine) -> None:
    options = job.options
    values = job.allocate()
    tester = None
    with ExitStack() as stack:
        predictions = None
        if options.predict_output_dir and job.team.leads:
            predictions = PredictionFile(options.predict_output_dir, options.trainer_id)
            stack.enter_context(closing(predictions))
        for pass_id, folder in tested_models(options):
            job.load(folder, values)
            tester = tester or Tester(job.model, job.data.network, values, machine, team=job.team)
            scores = _score(job, tester, pass_id, predictions)
            if predictions:
                predictions.publish()
            logger.info(
                " Pass=%d samples=%d AvgCost=%g Eval: %s",
                *(pass_id, scores.size, mean_cost(scores), scores.evaluations()),
            )
            figures = scores.size, mean_cost(scores), figures_of(scores)
            job.progress.note(Event("test", pass_id, 0, 0, *figures))
            if job.team.decide(job.progress.has_seen_enough):
                return


def _score(job: Job, tester: Tester, pass_id: int, predictions: PredictionFile | None) -> Scores:
    data, log_period = job.data, job.options.log_period
    scores = Scores()
    tester.start()
    with (
        data.reading(pass_id) as source,
        job.progress.showing("Test", data.known_size, training=False) as advance,
    ):
        for batches in Pacer(team=job.team).runs(
            source, partial(batches_until, periods=[log_period])
        ):
            if job.options.predict_output_dir:
                scores += _predict(job, tester, batches, predictions)
            else:
                scores += tester.test(batches)
            advance(scores)
            if is_due(scores.batches, log_period):
                figures = scores.batches, scores.size, mean_cost(scores)
                logger.info(" Batch=%d samples=%d AvgCost=%g", *figures)
    return scores


def _predict(
    job: Job, tester: Tester, batches: Batches, predictions: PredictionFile | None
) -> Scores:
    total = Scores()
    for scores, outputs in tester.predict(batches):
        texts = job.team.collect(format_predictions(outputs))
        if predictions:
            predictions.write("".join(texts))
        total += scores
    return total
