site_name: boostcore
site_description: Fast, exact gradient boosting for any table

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]

markdown_extensions:
  - pymdownx.superfences
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [docs]  # not the checkout, whose modules may be uncompiled: the installed package is read
          options:
            force_inspection: true  # constructors and their docstrings are made from the declared parameters
            docstring_style: numpy
            docstring_section_style: list
            docstring_options:
              warnings: false
            inherited_members: true
            filters: ["!^_", "!_request$", "!^get_metadata_routing$"]
            heading_level: 3
            show_bases: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false

validation:
  nav:
    omitted_files: warn
  links:
    anchors: warn

nav:
  - index.md
  - Training:
      - guide.md
      - inputs.md
      - forecasting.md
      - text.md
      - defaults.md
      - objectives.md
      - tuning.md
      - large-data.md
      - clusters.md
      - gpu.md
  - Prediction and diagnostics:
      - prediction.md
      - explain.md
      - inspection.md
      - additive-models.md
      - scorecard.md
      - diagnostics.md
      - privacy.md
  - Interoperability:
      - command-line.md
      - import-export.md
      - sql-and-c.md
      - integrations.md
      - migrating.md
  - Reference:
      - api.md
      - parameters.md
      - methods.md
      - model-format.md
      - benchmarks.md
  - Development:
      - architecture.md
      - contributing.md
