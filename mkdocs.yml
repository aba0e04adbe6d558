site_name: irlbench
strict: true
use_directory_urls: false
exclude_docs: "*.py"
theme:
  name: readthedocs
  highlightjs: false  # it would be fetched from elsewhere
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            heading_level: 3
            show_root_heading: true
            show_source: false
            separate_signature: true
            merge_init_into_class: true
            show_signature_annotations: true
            filters: ["!^_"]
            members_order: source
nav:
  - index.md
  - Guides: [audit.md, numpyro.md, study.md, extend.md]
  - Concepts: [trust.md, learners.md, routes.md]
  - Reference: [files.md, keys.md, api.md]
  - Evidence: [results.md, validation.md]
  - Contributing: [architecture.md]
