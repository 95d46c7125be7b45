# Build with `make docs`. nbs/_quarto.yml links here, and paths are relative to nbs/.
project:
  type: website

format:
  html:
    theme: [cosmo, theme.scss]
    css: styles.css
    toc: true
    code-overflow: scroll
    tbl-colwidths: false
    html-math-method: mathml
    grid:
      sidebar-width: 230px
      body-width: 1000px
      margin-width: 170px

website:
  navbar:
    background: primary
    search: true
  sidebar:
    style: floating
    collapse-level: 1
    contents:
      - index.ipynb
      - section: The six stages
        contents:
          - {text: All six in one example, href: guides/stages.ipynb}
          - {text: 1. Data, href: stages/data/111_folds.ipynb}
          - {text: 2. Log odds, href: stages/data/113_specificity.ipynb}
          - {text: 3. Probes, href: stages/probes/309_estimator.ipynb}
          - {text: 4. MDL, href: stages/probes/304_online_code.ipynb}
          - {text: 5. INLP, href: stages/probes/305_erasers.ipynb}
          - {text: 6. Fine-tuning, href: stages/systems/656_tuning.ipynb}
      - section: Results
        contents:
          - results/reproduction.ipynb
          - results/what_works.ipynb
          - results/findings.ipynb
          - results/probing.ipynb
          - results/explanations.ipynb
          - results/tuning.ipynb
      - section: Guides
        contents:
          - guides/tutorial.ipynb
          - guides/explain.ipynb
          - guides/systems.ipynb
          - guides/served.ipynb
          - guides/closing.ipynb
          - guides/shares.ipynb
          - guides/own_file.ipynb
          - guides/own_task.ipynb
          - guides/own_split.ipynb
          - guides/scale.ipynb
          - guides/recipes.ipynb
      - section: Look up
        contents:
          - guides/reference.ipynb
          - guides/speed.ipynb
          - guides/contributing.ipynb
      - section: Internals
        contents:
          - section: Reading files
            contents: stages/reading/*.ipynb
          - section: Data
            contents: stages/data/*.ipynb
          - section: Encoders
            contents: stages/encoders/*.ipynb
          - section: Probes
            contents: stages/probes/*.ipynb
          - section: Scoring
            contents: stages/scoring/*.ipynb
          - section: Kinds of label
            contents: stages/kinds/*.ipynb
          - section: Runs
            contents: stages/runs/*.ipynb
          - section: Systems
            contents: stages/systems/*.ipynb
          - section: Stored results
            contents: stages/results/*.ipynb
          - section: Tables and figures
            contents: stages/outputs/*.ipynb
          - section: Experiments
            contents: stages/studies/*.ipynb
          - section: Reports
            contents: stages/reports/*.ipynb
          - section: Shares
            contents: stages/shares/*.ipynb
          - section: Calls from Python
            contents: stages/calls/*.ipynb
          - section: Commands
            contents: stages/commands/*.ipynb
          - section: Experiment notebooks
            contents: experiments/*.ipynb
          - section: Support
            contents: stages/support/*.ipynb

metadata-files: [nbdev.yml]
