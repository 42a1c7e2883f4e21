site_name: refcvar
theme:
  name: readthedocs
  highlightjs: false
validation:
  omitted_files: warn
  anchors: warn
markdown_extensions:
  - pymdownx.superfences
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            preload_modules: [dp, proofs_check]
            docstring_section_style: list
            filters: ["!^_"]
            heading_level: 3
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            show_bases: false
            show_overloads: false
            show_root_heading: true
            show_source: false
nav:
  - Overview: index.md
  - tutorial.md
  - glossary.md
  - Tasks:
      - models.md
      - gymnasium.md
      - problems.md
      - goals.md
      - solving.md
      - grading.md
      - comparing.md
      - gradients.md
      - critics.md
      - learners.md
      - deploying.md
      - certificates.md
      - testing.md
  - Reference:
      - api.md
      - commands.md
      - formats.md
  - Evidence:
      - methods.md
      - brackets.md
      - paper-map.md
      - findings.md
      - results.md
      - derivations.md
      - convergence.md
      - scores.md
      - performance.md
      - case-studies.md
      - mutation.md
      - architecture.md
