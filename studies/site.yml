# The runs behind the result pages. `make results` runs them, and writes the pages' score tables.

# Which system is best. With no models, `systems` runs the default line-up.
- {corpus: argkp, experiment: systems}
- {corpus: perspectrum, experiment: systems}
- {corpus: tweeteval, experiment: systems}
- &prompted
  corpus: argkp
  experiment: systems
  models: ["prompt:google/flan-t5-small", "prompt:google/flan-t5-base"]
- {<<: *prompted, corpus: perspectrum}
- {<<: *prompted, corpus: tweeteval}
- &judged {corpus: argkp, experiment: systems, model: "nli:cross-encoder/nli-MiniLM2-L6-H768"}
- {<<: *judged, corpus: perspectrum}
- {<<: *judged, corpus: tweeteval}
- &tuned
  corpus: argkp
  experiment: systems
  models: ["tune:google/bert_uncased_L-2_H-128_A-2", "lora:google/bert_uncased_L-2_H-128_A-2"]
  seed: 0
- {<<: *tuned, corpus: perspectrum}
- {<<: *tuned, corpus: tweeteval}

# What closes the gap.
- &closing {corpus: argkp, experiments: [remedies, curves]}
- {<<: *closing, corpus: perspectrum}
- {<<: *closing, corpus: tweeteval}

# How large the gap is. A task has 10,000 instances at most, to save time.
- &probed {corpus: argkp, max_instances: 10000}
- {<<: *probed, layer: all}
- {<<: *probed, model: google-bert/bert-base-uncased}
- {<<: *probed, corpus: tweeteval}
- {<<: *probed, corpus: gum, tasks: [dep, pos]}
- {<<: *probed, corpus: ewt, tasks: [dep, pos]}
- &recipes
  <<: *probed
  recipe: standard
  models: [sentence-transformers/all-MiniLM-L6-v2, google-bert/bert-base-uncased]
- {<<: *recipes, recipe: released}
- {<<: *probed, task: pos, max_instances: 2500}
- {<<: *probed, task: pos, max_instances: 40000}

# Why there is one.
- {<<: *probed, experiments: [mdl, amnesic, controls, transfer], seed: 0}

# Fine-tuning, and one topic held out. These keep the papers' rate, which is for a model far larger
# than this one. So the study states its own.
- &small {corpus: tweeteval, experiment: holdout, model: google/bert_uncased_L-2_H-128_A-2,
          epochs: 3, learning_rate: 3e-4, seeds: [0, 1, 2]}
- {<<: *small, experiment: finetune, max_instances: 10000, seeds: [0]}
- {corpus: tweeteval, experiment: holdout, model: svm}
- {corpus: argkp, experiment: holdout, model: svm}
