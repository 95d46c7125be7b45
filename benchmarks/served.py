"""How busy `chat:` keeps a server, and `nli:` beside the zero-shot pipeline."""

import os
import time
from collections.abc import Iterator
from contextlib import closing
from functools import partial

import numpy as np

import chasm
from benchmarks.measuring import ROUNDS, Row, ratios, seconds
from benchmarks.rows import Bench
from chasm.encoders.checkpoints import open_checkpoint
from chasm.encoders.transformer import Transformer
from chasm.systems.chat import ChatModel, ChatScorer
from chasm.systems.entailment import HYPOTHESES, FittedEntailment, Judge
from chasm.systems.prompts import Prompt
from examples import FakeServer

NLI = "cross-encoder/nli-MiniLM2-L6-H768"


def serving(bench: Bench) -> Iterator[Row]:
    """The checks for cut prompts count against us."""
    os.environ["CHASM_CACHE"] = str(bench.folder / "serving")
    for concurrency in (4, 16):
        prompts, shares = [Prompt(f"Text: {i}") for i in range(60 * concurrency)], []
        for _ in range(ROUNDS):
            with closing(FakeServer(delay=0.2)) as fake:
                scorer = ChatScorer(ChatModel("toy", fake.url, concurrency), ["no", "yes"])
                start = time.perf_counter()
                scorer.scores(prompts, done=int)
                shares.append(0.2 * len(prompts) / concurrency / (time.perf_counter() - start))
        name, beside = f"`chat:` with {concurrency} in flight", "The rate that this allows"
        yield Row(name, beside, shares, "of it", f"{len(prompts):,} replies of 200 ms")


def entailment(bench: Bench) -> Iterator[Row]:
    from transformers import pipeline

    corpus = bench.named_or_default("argkp")
    table = chasm.load_corpus(corpus).sample(int(os.environ.get("TEXTS", 512)), random_state=0)
    template, own = HYPOTHESES["argkp"]
    words, judge = list(own.values()), Judge(Transformer(open_checkpoint(NLI)), NLI)
    fitted = FittedEntailment(judge, np.zeros(2), options={"template": template, "words": words})
    library, found = (
        pipeline("zero-shot-classification", NLI, device="cpu"),
        np.zeros((2, len(table))),
    )
    table, _ = table.reset_index(drop=True), judge.loaded

    def ours(attempt: int) -> None:
        os.environ["CHASM_CACHE"] = str(bench.folder / f"entailment{attempt}")
        pairs = list(zip(table["topic"], table["text"], strict=True))
        found[0] = fitted.predict(pairs, table["topic"].to_numpy(), int).probabilities[:, 0]

    def theirs(batch_size: int) -> None:
        for topic, rows in table.groupby("topic"):
            hypothesis = template.format(word="{}", topic=topic)
            answers = library(
                rows["text"].tolist(), words, hypothesis_template=hypothesis, batch_size=batch_size
            )
            found[1, rows.index] = [a["scores"][a["labels"].index(words[0])] for a in answers]

    rounds = range(int(os.environ.get("ROUNDS", ROUNDS)))
    mine = [seconds(partial(ours, attempt)) for attempt in rounds]
    for batch_size, beside in [(1, "The zero-shot pipeline"), (16, "The same, 16 to a batch")]:
        speed = ratios([seconds(partial(theirs, batch_size)) for _ in rounds], mine)
        detail = f"{len(table):,} texts; probabilities differ by {np.ptp(found, axis=0).max():.0e}"
        yield Row(f"`nli:` on `{corpus}`", beside, speed, "times as fast", detail)
