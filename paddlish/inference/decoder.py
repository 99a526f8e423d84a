"""Runs collated samples through a session, and gives the answers that a call asked for."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from paddlish.data.chunks import Samples
from paddlish.errors import OptionError
from paddlish.inference import postprocess, tagging
from paddlish.inference.postprocess import ResultTree
from paddlish.inference.session import Session, check_count
from paddlish.inference.spans import tag_scheme
from paddlish.training.forward import Output


class Decoder:
    def __init__(self, session: Session, top_k: int | None, tokens: bool, spans: bool) -> None:
        if top_k is not None:
            check_count("--top_k", top_k, 1)
        self._session, self._top_k, self._tokens, self._spans = session, top_k, tokens, spans

    def records(self, samples: Samples) -> list[dict[str, Any]]:
        session, found = self._session, []
        is_plain = not (self._top_k or self._tokens or self._spans)
        for outputs, start, stop in session.batches(samples):
            _, values, _, sparse, _, sequences = outputs[0]
            if (
                is_plain
                and len(outputs) == 1
                and session.heads[0].decoding == "multiclass"
                and not (values is None or sequences or sparse is not None)
                and len(values) == stop - start
            ):
                found += postprocess.argmax_records(values, session.names[0])
            else:
                found += postprocess.records(self._decode(samples, outputs, start, stop))
        return found

    def results(self, samples: Samples) -> Iterator[ResultTree]:
        return (self._decode(samples, *batch) for batch in self._session.batches(samples))

    def _decode(self, samples: Samples, outputs: list[Output], start: int, stop: int) -> ResultTree:
        session = self._session
        results: dict[str, Any] = {
            head.name: postprocess.decode(output, head, names, self._top_k, stop - start)
            for output, head, names in zip(outputs, session.heads, session.names, strict=False)
        }
        if self._top_k:
            postprocess.require_top_k(list(results.values()))
        if self._tokens or self._spans:
            sentences = samples.sentences if isinstance(samples, tagging.SentenceSamples) else []
            self._quote(results, outputs, sentences[start:stop])
        return results if len(results) > 1 else results.popitem()[1]

    def _quote(
        self, results: dict[str, Any], outputs: list[Output], sentences: list[tagging.Sentence]
    ) -> None:
        """Adds tokens or spans to the results of each head that has a row for each token."""
        session, lengths = self._session, [len(sentence.starts) for sentence in sentences]
        crf_scores, is_added = iter(outputs[len(session.heads) :]), False
        for output, head, names in zip(outputs, session.heads, session.names, strict=False):
            scores = next(crf_scores).values if self._spans and head.transitions else None
            if [np.diff(x).ravel().tolist() for x in output.sequences] != [lengths]:
                continue
            result = results[head.name]
            if self._tokens:
                result["tokens"] = tagging.token_column(sentences)
            if self._spans:
                if head.transitions and scores is not None and output.ids is not None:
                    tags, crf = output.ids[:, 0], session.saved.values[head.transitions]
                elif head.decoding == "multiclass" and output.values is not None:
                    tags, crf = (
                        output.values.argmax(1),
                        np.zeros((2 + head.layer.size, head.layer.size), np.float32),
                    )
                    scores = np.log(np.maximum(output.values, np.finfo(np.float32).tiny))
                else:
                    continue
                scheme = tag_scheme(tuple(names or map(str, range(head.num_classes))))
                result["spans"] = tagging.span_records(sentences, tags, scores, crf, scheme)
            is_added = True
        if not is_added:
            flag = "--spans needs a CRF or a softmax" if self._spans else "--tokens needs an output"
            raise OptionError(f"{flag} with a tag for each token, and raw input")
