name: lost-parcel
policy_type: PLAYBOOK
description: A parcel that is said to be lost is looked up and tracked before anything else.
definition:
  triggers: {keywords: [lost, never arrived]}
  steps:
    - {name: Find the order, agents: [order]}
    - {name: Track the parcel, agents: [shipping], instructions: Note where it was last seen.}
