# For zensical, which reads this file as MkDocs did.
site_name: cspace
site_description: Motion planning for robot arms, with every motion proven collision-free
use_directory_urls: false
theme:
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections, navigation.tabs, search.highlight]
extra_css: [wide.css]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            filters: ["!^_", "^__call__$"]
            heading_level: 2
            inherited_members: true
            line_length: 88
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            preload_modules: [robots]
            show_bases: false
            show_if_no_docstring: true
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
            docstring_section_style: list
            docstring_options: {warn_missing_types: false, warn_unknown_params: false}
markdown_extensions:
  - admonition
  - pymdownx.superfences
  - pymdownx.snippets: {check_paths: true}
  - toc: {permalink: true, toc_depth: 2}
nav:
  - Start: index.md
  - Tutorial:
      - tutorial/two-link-arm.md
      - tutorial/your-own-robot.md
      - tutorial/run.md
  - Guides:
      - guides/machine-tending.md
      - guides/palletizing.md
      - guides/bin-picking.md
      - guides/welding.md
      - guides/cycle-time.md
      - guides/two-arms.md
      - guides/shared-table.md
      - guides/conveyor.md
      - guides/policy.md
      - guides/simulator.md
      - viewer.md
      - moveit.md
      - examples.md
  - Reference:
      - Programs: [programs.md, tasks.md, paths.md, tool.md, constraints.md, planning.md, trajectories.md, torque.md]
      - Robots: [robots.md, mjcf.md, ros.md, cells.md]
      - Scenes: [scenes.md, margins.md, depth.md]
      - Running: [running.md, drivers.md, ros2.md, servo.md, touch.md, extending.md]
      - Lookup: [commands.md, errors.md, formats.md, changelog.md]
  - API: [api/index.md, api/robots.md, api/cspace.md, api/planners.md, api/helpers.md]
  - How it works: [proof.md, benchmarks.md, architecture.md]
