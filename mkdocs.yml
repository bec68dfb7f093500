site_name: featwalk
site_description: Find the columns that your model needs, and how far to trust that answer.
site_dir: build/site
use_directory_urls: false  # So that the built pages open from a folder, with no server.
strict: true
extra_css: [site.css]
hooks: [docs/hooks.py]
exclude_docs: |
  hooks.py
  __pycache__/
watch: [README.md, CHANGELOG.md, CONTRIBUTING.md, examples, src]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections, navigation.tabs, toc.follow]
  palette:
    - media: "(prefers-color-scheme: light)"
      primary: teal
    - media: "(prefers-color-scheme: dark)"
      primary: teal
      scheme: slate

markdown_extensions:
  - attr_list
  - md_in_html
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_section_style: list
            extensions: [docs/hooks.py]
            filters: ["!^_"]
            inherited_members: true
            merge_init_into_class: true
            line_length: 88
            separate_signature: true
            show_bases: false
            show_labels: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false

# docs/hooks.py adds a page for each script to Examples, and a page for each public module to API.
nav:
  - Home: index.md
  - Guide:
      - First steps:
          - tutorial.md
          - which-method.md
          - python.md
          - assessment.md
          - data.md
      - Your problem:
          - own-model.md
          - constraints.md
          - review.md
          - targets.md
      - Other jobs:
          - relevance.md
          - construction.md
          - acquisition.md
          - slices.md
      - At scale:
          - long-runs.md
          - large-tables.md
          - cluster.md
      - Research:
          - extending.md
          - research.md
  - Examples:
      - examples.md
  - Command line:
      - command-line.md
      - files.md
  - API:
      - featwalk: api.md
  - Methods:
      - methods.md
      - classical.md
      - paper.md
  - Benchmarks:
      - benchmarks.md
      - paper-study.md
  - Project:
      - changelog.md
      - contributing.md
      - architecture.md
