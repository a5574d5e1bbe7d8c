site_name: polars_aggmetrics
site_description: Costs, ordinal metrics and confusion counts per segment, in Polars.
strict: true
theme:
  name: material
  font: false
  features: [content.code.copy]
nav:
  - index.md
  - Score: [costs.md, predictions.md, segments.md, logs.md]
  - Trust: [differences.md, choosing.md, gate.md, why.md, labels.md]
  - Decide: [deciding.md]
  - Run weekly: [command-line.md, weekly.md]
  - Reference:
      [metrics.md, moving.md, limits.md, format.md, benchmarks.md, architecture.md, reference.md]
validation:
  omitted_files: warn
  links: { anchors: warn, unrecognized_links: warn }
markdown_extensions: [pymdownx.superfences, tables]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            members_order: source
            show_if_no_docstring: false
            filters: ["!^_"]
