site_name: refcvar
theme:
  name: readthedocs
  highlightjs: false
validation:
  links:
    not_found: info  # Pages link to source files outside docs/. tests/test_docs.py checks every link.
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
