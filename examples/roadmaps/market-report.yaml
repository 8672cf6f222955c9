# watchbill roadmap import examples/roadmaps/market-report.yaml
roadmaps:
  - name: Sources
    description: Keep the index of sources worth citing.
    tasks:
      - id: prune
        title: Drop dead links from the index of sources
        effort: S
        capability: research
      - id: add-filings
        title: Add this quarter's company filings to the index
        effort: M
        priority: 70
        capability: research
  - name: Market report
    description: The quarterly report on the shipping market.
    tasks:
      - id: figures
        title: Collect freight rates for the five main routes
        effort: M
        capability: research
        depends_on: [Sources/add-filings]
      - id: rivals
        title: Summarise what each competitor announced
        effort: L
        capability: research
        depends_on: [Sources/add-filings, Sources/prune]
      - id: draft
        title: Draft the market report
        effort: L
        priority: 80
        capability: research
        depends_on: [figures, rivals]
        acceptance:
          - Every figure names its source.
          - It fits on four pages.
      - id: translate
        title: Translate the report into French
        effort: S
        priority: 30
        capability: translation
        depends_on: [draft]
