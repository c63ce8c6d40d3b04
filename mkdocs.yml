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
  - learning.md
  - reactions.md
  - tutorial.md
  - choosing.md
  - warnings.md
  - Data:
      - data.md
      - program-outputs.md
      - labelling.md
      - active-learning.md
  - Models:
      - polynomials.md
      - delta-models.md
      - clusters.md
      - groups.md
      - networks.md
      - force-fields.md
      - guard.md
  - Using a surface:
      - analysis.md
      - spectra.md
      - rotation.md
      - torsions.md
      - tunnelling.md
      - simulation.md
      - other-programs.md
  - Reference:
      - command-line.md
      - api.md
      - benchmarks.md
      - limits.md
      - theory.md
      - files.md
      - code.md
