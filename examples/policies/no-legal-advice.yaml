name: no-legal-advice
policy_type: INTENT_GUARD
description: Turns away requests for legal advice, before any agent sees them.
definition:
  triggers:
    keywords: [lawsuit, sue, legal advice]
    description: It asks for legal advice.
  action: block
  reply: I cannot give legal advice.
