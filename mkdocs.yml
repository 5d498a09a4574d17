# The manual. `zensical serve` shows it, and `zensical build --strict` writes it to site/.
site_name: episem-guard
site_description: A guard for agents' tools that treats a missing fact as unknown, never as permission.
# Links in llms.txt start with this. Set it to where you publish the site.
site_url: !ENV [SITE_URL, "http://localhost:8000/"]
strict: true

theme:
  font: false  # so that no page loads anything from another host
  icon: {logo: lucide/shield-check}
  features:
    - content.code.copy
    - navigation.footer
    - navigation.indexes
    - navigation.tabs
    - search.highlight
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
      toggle: {icon: lucide/sun, name: Switch to dark mode}
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
      toggle: {icon: lucide/moon, name: Switch to light mode}

extra_css: [site.css]
extra_javascript: [site.js]

markdown_extensions:
  - admonition
  - pymdownx.highlight
  - pymdownx.snippets: {check_paths: true}
  - pymdownx.superfences
  - tables
  - toc: {permalink: true}

nav:
  - Start:
      - index.md
      - Tutorial: tutorial.md
      - With an assistant: skill.md
      - The MCP proxy: proxy.md
      - A proxy for a team: team.md
      - Changelog: changelog.md
  - Concepts:
      - Concepts: concepts.md
      - Guarantees: guarantees.md
      - Architecture: architecture.md
  - Recipes:
      - recipes/index.md
      - recipes/budget.md
      - recipes/login.md
      - recipes/consent.md
      - recipes/approval.md
      - recipes/known-payee.md
      - recipes/base-policy.md
      - recipes/dispatch.md
      - recipes/read-before-write.md
      - recipes/paged-lists.md
      - recipes/text-replies.md
      - recipes/own-database.md
      - recipes/sub-agents.md
      - recipes/other-frameworks.md
      - recipes/langgraph-server.md
      - recipes/shadow-to-enforcement.md
  - Reference:
      - Policies: policy.md
      - Replies: replies.md
      - Expressions: expressions.md
      - withheld.md
      - The guard: guard.md
      - hosts.md
      - asking.md
      - Python API: api.md
      - Commands: commands.md
      - Checking a policy: checking.md
      - Omission tests: omission-testing.md
      - Replay: replay.md
      - The journal: journal.md
      - Receipts: receipts.md
      - Traces: traces.md
  - Evidence:
      - Recorded conversations: airline.md
      - Real MCP servers: mcp-servers.md
      - A real model: benchmark-real-model.md
      - The benchmark: benchmark.md
      - Benchmark results: benchmark-results.md
      - Adding tasks: benchmark-families.md
      - The simulation: simulation.md
      - Speed: speed.md

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            show_if_no_docstring: true
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_signature_annotations: true
            docstring_section_style: list
            filters: ["!^_"]
  - llmstxt:
      markdown_description: >-
        A YAML policy names the facts that each side-effecting tool needs, and the rules over them.
        The guard fetches what is missing, decides, and leaves a receipt. It runs as LangChain
        middleware, around plain Python functions, or as an MCP proxy.
      full_output: llms-full.txt
      sections:
        Start: [index.md, tutorial.md, proxy.md, team.md, skill.md, changelog.md]
        Concepts: [concepts.md, guarantees.md, architecture.md]
        Recipes: [recipes/*.md]
        Reference:
          [policy.md, replies.md, expressions.md, withheld.md, guard.md, asking.md, api.md, commands.md,
           checking.md, omission-testing.md, replay.md, journal.md, receipts.md, traces.md]
        Evidence: [airline.md, mcp-servers.md, benchmark*.md, simulation.md, speed.md]
