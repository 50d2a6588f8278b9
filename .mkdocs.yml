site_name: bsfnum
site_dir: .site
theme: readthedocs
validation:
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            members: false
            inherited_members: true
            heading_level: 3
            merge_init_into_class: true
            show_bases: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
