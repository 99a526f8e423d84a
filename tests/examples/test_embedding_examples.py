def test_the_click_model_learns_a_cross_and_a_word_in_a_bag(examples, rng):
    def clicks(count):
        yield "clicked\tuser\tad\tsite\tdevice\tregion\tinterests\tkeywords\thistory"
        for _ in range(count):
            user, ad = rng.randrange(2), rng.randrange(2)
            keywords = rng.sample(["free", "red", "old", "big", "hot"], rng.randrange(3))
            clicked = int(user == ad and "free" not in keywords)
            yield f"{clicked}\tu{user}\ta{ad}\tnews\tphone\tnorth\t\t{' '.join(keywords)}\tx y"

    examples.write("data/clicks/train.tsv", clicks(4000))
    examples.write("data/clicks/test.tsv", clicks(100))
    metrics = examples.train("wide_and_deep", 1)
    assert (metrics["auc"], metrics["classification_error_evaluator"]) == (1, 0)


def test_the_two_towers_find_the_next_movie_of_a_series(examples, rng):
    starts = rng.choices(range(160), k=200)
    histories = [[(start + step) % 160 for step in range(12)] for start in starts]
    examples.write("data/movielens/movies.tsv", (f"Part {i}\tGenre{i % 3}" for i in range(160)))
    for name, end in {"train": -1, "test": None}.items():
        lines = (f"F writer 30s\t{' '.join(map(str, movies[:end]))}" for movies in histories)
        examples.write(f"data/movielens/{name}.tsv", lines)
    metrics = examples.train("two_tower", 4)
    assert metrics["samples"] == 200
    assert metrics["top_10_error"] < 0.05  # Guessing gives 0.9.


def test_the_language_model_learns_a_sentence(examples):
    sentence = "7 29999 7 512"  # What follows 7 depends on the words before it.
    examples.write("data/sentences/train.txt", [sentence] * 1600)
    examples.write("data/sentences/test.txt", [sentence])
    metrics = examples.train("next_word", 1)
    assert metrics["classification_error_evaluator"] == 0
    assert abs(metrics["cost"] / 5 - metrics["log_perplexity"]) < 1e-4
