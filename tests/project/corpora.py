"""Made-up tagged sentences, in which no word comes twice and so only its parts can tell its tag."""

import random

LATIN = "bcdfghklmnprstvz", {"VERB": "ing", "ADV": "ly", "NOUN": "ness"}
DEVANAGARI = "कखगघचछजझटठडढतथदध", {"VERB": "ना", "ADV": "से", "NOUN": "पन"}


def _stem(rng, letters):
    return "".join(rng.choices(letters, k=rng.randint(3, 6)))


def parts_of_speech(count, language=LATIN, seed=0):
    rng, (letters, endings) = random.Random(seed), language
    tag_lists = (rng.choices(list(endings), k=rng.randint(2, 7)) for _ in range(count))
    return [[(_stem(rng, letters) + endings[tag], tag) for tag in tags] for tags in tag_lists]


def entities(count, seed=0):
    """A name's type shows only in the word before it."""
    rng, sentences = random.Random(seed), []
    for _ in range(count):
        sentence = []
        for cue, kind in rng.sample([("with", "PER"), ("in", "LOC")], rng.randint(1, 2)):
            sentence += [(_stem(rng, LATIN[0]), "O"), (cue, "O")]
            for place in "BI"[: rng.randint(1, 2)]:
                sentence.append((_stem(rng, LATIN[0]).title(), f"{place}-{kind}"))
        sentences.append([*sentence, (".", "O")])
    return sentences


def write_conll(path, sentences):
    lines = ("".join(f"{word} {tag}\n" for word, tag in x) + "\n" for x in sentences)
    path.write_text("".join(lines), "utf-8")
    return path
