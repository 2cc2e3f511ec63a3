site_name: drrkhs
theme: readthedocs
strict: true
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            show_root_heading: true
            show_source: false
            show_bases: false
            merge_init_into_class: true
            separate_signature: true
            show_signature_annotations: false
            docstring_section_style: list
            docstring_options: { warnings: false }
            filters: ["!^_", "^__call__$"]
nav:
  - Getting started: index.md
  - method.md
  - options.md
  - inputs.md
  - embeddings.md
  - long_tables.md
  - weighting.md
  - functionals.md
  - applications.md
  - drift.md
  - monitoring.md
  - uncertainty.md
  - transformations.md
  - scale.md
  - habits.md
  - theory.md
  - benchmarks.md
  - limits.md
  - extending.md
  - densratio.md
  - architecture.md
  - reference.md
