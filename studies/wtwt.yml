# The runs of the reproduction page on the second corpus of Waldis et al. (2024). `make reproduce`
# runs them if WT-WT is in CHASM_DATA with its tweets. They need no GPU.

# Table 8 and Figure 6. `released` is the recipe behind the published scores.
- corpus: wtwt
  recipe: released
  experiments: [probing, amnesic]
  models: &five [ALBERT, BART, BERT, RoBERTa, GPT-2]

# Stance again, with a probe that is trained to the end.
- {corpus: wtwt, recipe: converged, task: stance, models: *five}
