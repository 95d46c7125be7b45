# The runs of the reproduction page that use a seeded quarter of each topic of UKP, to save time.
# `make reproduce` draws that quarter, and runs these after ukp.yml.

# Small stand-ins for the models of Table 4 of Waldis et al. (2024).
- &stand_ins
  corpus: results/ukp-quarter/corpus
  models:
    - EleutherAI/pythia-70m
    - EleutherAI/pythia-160m
    - EleutherAI/pythia-160m-deduped
    - HuggingFaceTB/SmolLM2-135M
    - HuggingFaceTB/SmolLM2-135M-Instruct
- {<<: *stand_ins, recipe: released}

# Fewer instances (B.8).
- &fewer {<<: *stand_ins, models: EleutherAI/pythia-70m, task: pos, max_instances: 10000}
- {<<: *fewer, recipe: released}
