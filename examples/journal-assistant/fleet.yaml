# A journal assistant, in the iterative pattern. It needs a model (see docs/runs.md). Entries and facts
# are kept by the built-in note tools, apart for each --user.
#
#   watchbill apply -f examples/journal-assistant/fleet.yaml
#   watchbill run -s journal --user me "Save this entry" --selected-text "Sailed alone for the first time."
#   watchbill run -s journal --user me "What have I written about sailing?"
supervisors:
  - name: journal
    description: Helps a person keep a journal and make sense of it.
    runs:
      pattern: ITERATIVE
      tools: [current_time]
      quality:
        monitor: journal-monitor
        rubric:
          - {name: completeness, description: It deals with every part of the request.}
          - {name: accuracy, description: It says nothing that the entries do not support.}
          - {name: tone, description: It is warm and does not judge or diagnose.}
          - {name: usefulness, description: The person learns something or can act on it.}
          - {name: context, description: It draws on the selected text and on earlier entries.}

    agents:
      - name: retrieval
        description: Finds earlier entries.
        capabilities: [search entries]
        hosted:
          prompt: >-
            Find the entries that bear on the task, in the collection "entries". If a search finds
            nothing, try other words. Quote each with its date, and invent none.
          tools: [search_notes]
      - name: summarization
        description: Summarises the entries that it is given.
        capabilities: [summarise]
        hosted:
          prompt: Summarise the entries in a short paragraph, in their writer's own terms.
      - name: emotion
        description: Describes the feelings in the entries that it is given.
        capabilities: [describe feelings]
        hosted:
          prompt: Name the feelings in the entries and how they change, with the words that show each. Do not diagnose.
      - name: tags
        description: Suggests tags for an entry.
        capabilities: [tag]
        hosted:
          prompt: Give three to six lower-case tags for the entry, separated by commas.
      - name: enhancement
        description: Improves the writing of an entry.
        capabilities: [edit text]
        hosted:
          prompt: Make the entry clearer. Keep its voice and its facts, and hand back only the new text.
      - name: memory
        description: Saves entries, and remembers, recalls or forgets facts about the person.
        capabilities: [save entries, remember, forget]
        hosted:
          prompt: >-
            Save journal entries word for word in the collection "entries", and lasting facts about the
            person in "facts". Search before you save, so that nothing is kept twice. Delete only when asked.
          tools: [save_note, search_notes, delete_note]
      - name: report
        description: Writes a report on a period or a theme from other agents' results.
        capabilities: [report]
        hosted:
          prompt: Write a short report from what you are given, with what happened, what recurs, and what to reflect on.
      - name: journal-monitor
        description: Scores the other agents' responses.
        hosted:
          prompt: You review a journal assistant's work. Anything invented about the person earns 3 at most.

    policies:
      - name: journal-ask-before-forgetting
        policy_type: GUARD
        definition:
          condition: tool.name == 'delete_note'
          actions: [{type: require_approval, reason: A deleted note cannot be brought back.}]
    assignments:
      - policy: journal-ask-before-forgetting
