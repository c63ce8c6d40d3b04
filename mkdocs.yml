site_name: deltapes
theme: readthedocs
strict: true
validation:
  omitted_files: warn
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_section_style: list
            docstring_options: {warnings: false}
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
nav:
  - index.md
  - tutorial.md
  - How to:
      - data.md
      - program-outputs.md
      - label-checks.md
      - polynomials.md
      - delta-models.md
      - networks.md
      - force-fields.md
      - groups.md
      - clusters.md
      - guard.md
      - analysis.md
      - dipoles.md
      - spectra.md
      - tunnelling.md
      - simulation.md
      - labelling.md
      - active-learning.md
      - other-programs.md
      - command-line.md
  - Studies:
      - h2plus.md
      - ethanol.md
  - Reference:
      - theory.md
      - files.md
      - api.md
      - benchmarks.md
      - limits.md
      - code.md
