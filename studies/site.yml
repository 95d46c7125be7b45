# The runs behind the result pages. `make results` runs them, and writes the pages' score tables.

# Which kind of system is best.
- &kinds
  corpus: argkp
  experiment: systems
  models: [svm, MiniLM, "pair:MiniLM", "pair:NLI-MiniLM"]
- {<<: *kinds, corpus: perspectrum}
- {<<: *kinds, corpus: tweeteval}
- &judged {corpus: argkp, experiment: systems, model: "nli:NLI-MiniLM"}
- {<<: *judged, corpus: perspectrum}
- {<<: *judged, corpus: tweeteval}
- &prompted
  corpus: argkp
  experiment: systems
  models: ["prompt:Flan-T5-small", "prompt:Flan-T5-base"]
- {<<: *prompted, corpus: perspectrum}
- {<<: *prompted, corpus: tweeteval}
- &tuned {corpus: argkp, experiment: systems, models: ["tune:BERT-tiny", "lora:BERT-tiny"], seed: 0}
- {<<: *tuned, corpus: perspectrum}
- {<<: *tuned, corpus: tweeteval}

# A score for each text. This needs argq in CHASM_DATA.
- {corpus: argq, task: quality, experiment: systems}

# What closes the gap.
- {corpus: argkp, experiments: [remedies, curves]}
- {corpus: perspectrum, experiment: remedies}
- {corpus: tweeteval, experiment: remedies}

# How large the gap is. A task has 10,000 instances at most, to save time.
- &probed {corpus: argkp, max_instances: 10000}
- {<<: *probed, layer: all, tasks: [pos, ner, stance]}
- {<<: *probed, corpus: tweeteval}
- {<<: *probed, corpus: gum, tasks: [dep, pos]}
- {<<: *probed, corpus: ewt, tasks: [dep, pos]}
- {<<: *probed, recipe: standard}
- {<<: *probed, recipe: released}
- {<<: *probed, task: pos, max_instances: 2500}
- {<<: *probed, task: pos, max_instances: 40000}

# Why there is one.
- {<<: *probed, experiments: [mdl, amnesic, controls, transfer], seed: 0}

# Fine-tuning, and one topic held out. These keep the papers' rate, which is for a model far larger
# than this one. So the study states its own.
- &small {corpus: tweeteval, experiment: holdout, model: BERT-tiny, epochs: 3, learning_rate: 3e-4,
          seeds: [0, 1, 2]}
- {<<: *small, experiment: finetune, max_instances: 10000, seeds: [0]}
- {corpus: tweeteval, experiment: holdout, model: svm}
- {corpus: argkp, experiment: holdout, model: svm}
