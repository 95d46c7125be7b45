"""Fine-tuning, beside the Trainer of `transformers`."""

from collections.abc import Iterator
from statistics import median

import numpy as np
import psutil
from peft import LoraConfig, get_peft_model
from transformers import (
    AutoModelForSequenceClassification,
    DataCollatorWithPadding,
    PrinterCallback,
    Trainer,
    TrainingArguments,
)

from benchmarks.measuring import ROUNDS, Row, ratios, seconds, tree_bytes
from benchmarks.rows import Bench
from chasm.data.catalogue import load_corpus
from chasm.data.folds import Split
from chasm.encoders.checkpoints import open_checkpoint
from chasm.encoders.transformer import Transformer
from chasm.probes.recipes import Schedule
from chasm.runs.settings import MINILM
from chasm.runs.units import Unit
from chasm.systems.tuned_model import each_tuning
from chasm.systems.tuning import cut_pieces, tune

TEXTS = 480


class Epoch:
    """One epoch of MiniLM, trained by either side."""

    def __init__(self, bench: Bench, lora_rank: int = 0) -> None:
        self.folder, self.corpus = bench.folder, bench.named_or_default("tweeteval")
        rows = load_corpus(self.corpus).rows.sample(TEXTS, random_state=0)
        self.texts, (self.labels, self.classes) = rows["text"].tolist(), rows["label"].factorize()
        self.encoder = Transformer(open_checkpoint(MINILM))
        self.schedule = Schedule(1, False, 16, 3e-4 if lora_rank else 2e-5, lora_rank=lora_rank)

    def ours(self, count: int = TEXTS) -> None:
        split = Split(np.arange(count), np.arange(0), np.arange(0))
        pieces, _ = cut_pieces(self.encoder, self.texts, None)
        tune(self.encoder, pieces, self.labels, list(self.classes), split, self.schedule, seed=0)

    def theirs(self) -> None:
        tokenizer, schedule = self.encoder.checkpoint.tokenizer, self.schedule
        model = AutoModelForSequenceClassification.from_pretrained(
            MINILM, num_labels=len(self.classes)
        )
        if rank := schedule.lora_rank:
            config = LoraConfig(
                task_type="SEQ_CLS", r=rank, lora_alpha=2 * rank, target_modules="all-linear"
            )
            model = get_peft_model(model, config)
        pairs = zip(self.texts, self.labels, strict=True)
        data = [{**tokenizer(text), "label": int(label)} for text, label in pairs]
        arguments = TrainingArguments(
            output_dir=str(self.folder / "trainer"),
            num_train_epochs=1,
            per_device_train_batch_size=schedule.batch_size,
            learning_rate=schedule.learning_rate,
            weight_decay=schedule.weight_decay,
            max_grad_norm=0,
            use_cpu=True,
            save_strategy="no",
            disable_tqdm=True,
        )
        trainer = Trainer(model, arguments, DataCollatorWithPadding(tokenizer), data)
        trainer.remove_callback(PrinterCallback)
        trainer.train()

    def row(self, kind: str, beside: str) -> Row:
        timed = [(seconds(self.ours), seconds(self.theirs)) for _ in range(ROUNDS)]
        mine, other = zip(*timed, strict=True)
        detail = f"{median(mine):.1f} s against {median(other):.1f} s"
        name = f"A {kind} epoch of MiniLM on {TEXTS} texts of `{self.corpus}`"
        return Row(name, beside, ratios(other, mine), "times faster", detail)


def tuning(bench: Bench) -> Iterator[Row]:
    epoch = Epoch(bench)
    held: list[float] = []

    def measured(unit: Unit, title: str) -> None:
        held.append(tree_bytes(psutil.Process()) / 1e9)
        epoch.ours(count=96)

    each_tuning([Unit("stance", 0, "in", 0, seed) for seed in range(9)], measured)
    detail = f"GB held after each: {', '.join(f'{each:.2f}' for each in held[1:])}"
    yield Row("Memory after eight tunings", "after one", [held[-1] - held[1]], "GB more", detail)
    yield epoch.row("tuning", "the `transformers` Trainer")


def lora(bench: Bench) -> Iterator[Row]:
    yield Epoch(bench, lora_rank=8).row("LoRA", "`peft` with the Trainer")
