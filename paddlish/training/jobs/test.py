"""`--job=test`: evaluates saved models on the test data, and can write their predictions."""

import logging
from contextlib import ExitStack, closing
from functools import partial

from paddlish.data.chunks import BatchGroup
from paddlish.outputs import OutputFile
from paddlish.training.evaluation import Tester
from paddlish.training.find_model import models_to_test
from paddlish.training.job import Job
from paddlish.training.logging.events import Event, metric_values
from paddlish.training.logging.progress import mean_cost
from paddlish.training.metrics import Metrics
from paddlish.training.predictions import format_predictions, open_predictions
from paddlish.training.steps_per_call import StepsPerCall, batches_until, is_due

logger = logging.getLogger("paddlish")


def run(job: Job) -> None:
    options = job.options
    values = job.allocate()
    tester = None
    with job.new_executor() as executor, ExitStack() as stack:
        predictions = None
        if options.predict_output_dir and job.group.is_root:
            predictions = open_predictions(options.predict_output_dir, options.trainer_id)
            stack.enter_context(closing(predictions))
        for pass_id, folder in models_to_test(options):
            job.load(folder, values)
            tester = tester or Tester(
                job.model, job.data.network, values, executor, group=job.group
            )
            metrics = _evaluate(job, tester, pass_id, predictions)
            if predictions:
                predictions.publish()
            logger.info(
                " Pass=%d samples=%d%s Eval: %s",
                *(pass_id, metrics.size, _cost_field(job, metrics), metrics.evaluations()),
            )
            fields = metrics.size, mean_cost(metrics), metric_values(metrics)
            job.progress.on_event(Event("test", pass_id, 0, 0, *fields))
            if job.group.broadcast(job.progress.stop_requested):
                return


def _evaluate(job: Job, tester: Tester, pass_id: int, predictions: OutputFile | None) -> Metrics:
    data, log_period = job.data, job.options.log_period
    metrics = Metrics()
    tester.start()
    with (
        data.read_pass(pass_id) as batch_groups,
        job.progress.track_pass("Test", data.known_size, training=False) as advance,
    ):
        for batches in StepsPerCall(group=job.group).batch_groups(
            batch_groups, partial(batches_until, periods=[log_period])
        ):
            if job.options.predict_output_dir:
                metrics += _predict(job, tester, batches, predictions)
            else:
                metrics += tester.test(batches)
            advance(metrics)
            if is_due(metrics.batches, log_period):
                fields = metrics.batches, metrics.size, _cost_field(job, metrics)
                logger.info(" Batch=%d samples=%d%s", *fields)
    return metrics


def _cost_field(job: Job, metrics: Metrics) -> str:
    """A config for prediction has no cost, and the sum of its outputs means nothing."""
    has_cost = any(layer.is_cost for layer in job.model.outputs)
    return f" AvgCost={mean_cost(metrics):g}" * has_cost


def _predict(
    job: Job, tester: Tester, batches: BatchGroup, predictions: OutputFile | None
) -> Metrics:
    total = Metrics()
    for metrics, outputs in tester.predict(batches):
        texts = job.group.gather(format_predictions(outputs))
        if predictions:
            predictions.write("".join(texts).encode())
        total += metrics
    return total
