"""SetFit with its default settings, on a few labels of one topic.

python benchmarks/plain_setfit.py TEXTS.csv OUT.json

Rows with a label are learnt from, and all are predicted. Imports are not timed.
"""

import json
import sys
import time
from pathlib import Path

import pandas as pd
from datasets import Dataset
from setfit import SetFitModel, Trainer, TrainingArguments

table, out = pd.read_csv(sys.argv[1]), Path(sys.argv[2])
start = time.process_time()
model = SetFitModel.from_pretrained("sentence-transformers/all-MiniLM-L6-v2", device="cpu")
known = Dataset.from_pandas(table.dropna(subset="label")[["text", "label"]], preserve_index=False)
arguments = TrainingArguments(str(out.with_suffix("")), save_strategy="no", report_to="none")
Trainer(model=model, args=arguments, train_dataset=known).train()
predicted = list(map(str, model.predict(table["text"].tolist())))
out.write_text(json.dumps({"seconds": time.process_time() - start, "predicted": predicted}))
