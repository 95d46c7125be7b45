# The runs behind the reproduction page, on the papers' own corpus. `make reproduce` runs them, and
# writes that page's tables. It needs UKP with its sentences in CHASM_DATA, and no GPU.

# Waldis et al. (2024), Tables 2 and 3. `released` is the recipe behind the published scores.
- &released
  corpus: ukp
  recipe: released
  models: &five
    - albert/albert-base-v2
    - facebook/bart-base
    - google-bert/bert-base-uncased
    - FacebookAI/roberta-base
    - openai-community/gpt2

# The same with a probe that is trained to the end.
- {corpus: ukp, models: *five}

# Figures 3 and 4, and Table 7.
- {<<: *released, experiments: [mdl, amnesic]}

# Reuver et al. (2021): the SVM, with one topic held out.
- {corpus: ukp, recipe: released, experiment: holdout, model: svm}
