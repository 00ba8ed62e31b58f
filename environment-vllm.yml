# The model server, apart from recbook's own environment because vLLM pins torch exactly.
# conda env create -f environment-vllm.yml && conda activate recbook-vllm && make vllm
name: recbook-vllm
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.14
  - make
  - pip
  - pip:
      - vllm==0.36.*
