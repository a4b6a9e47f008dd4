# For conda and Windows users. In this folder:
#   conda env create -f environment.yml
#   conda activate skinnb
#   skinnb lab
name: skinnb
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.14
  - pip
  # The packages are listed in pyproject.toml.
  - pip:
      - --constraint constraints.txt
      - --editable .
