# From the repository's root: conda env create -f environment.yml && conda activate recbook
# Dependencies are declared in pyproject.toml. pip refuses the llm extra, so add it with uv: see docs/install.md.
name: recbook
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.14
  - make
  - pip
  - pip:
      - --constraint pins.txt
      - --editable .[lab]
